package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/consume"
	"github.com/ferry/ferry/core/internal/outbound"
	"github.com/ferry/ferry/core/internal/retry"
	"github.com/ferry/ferry/core/internal/topology"
)

// Bus is a connection to a broker. It is a [Publisher] and a [Subscriber], is
// safe for concurrent use, and reconnects by itself.
type Bus struct {
	env       consume.Env
	scheme    string
	namespace string
	maxBody   int
	traits    driver.Traits
	// middleware is the chain of publish middleware, or nil.
	middleware PublishFunc
	async      asyncState

	closing sync.Once
	// life ends when the bus stops taking calls.
	life     context.Context
	end      context.CancelFunc
	calls    sync.WaitGroup
	closed   atomic.Bool
	closeErr error
	done     chan struct{}
	// patience ends when any caller of Close has run out of it.
	patience     context.Context
	losePatience context.CancelFunc

	mu            sync.Mutex
	subscriptions map[*Subscription]struct{}
}

// Open connects to the backend that the URL names, and fails if it cannot.
// ctx bounds only the call.
func Open(ctx context.Context, url string, opts ...Option) (*Bus, error) {
	cfg, err := driver.ParseURL(url)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := settings{Config: cfg}
	for _, opt := range opts {
		opt(&s)
	}
	d, err := cfg.Open(ctx)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", cfg.Scheme, err)
	}
	for _, wrap := range s.wrappers {
		d = wrap(d)
	}

	b := &Bus{
		scheme: cfg.Scheme, namespace: cfg.Namespace, maxBody: cfg.MaxBody, traits: d.Traits(),
		done: make(chan struct{}), subscriptions: map[*Subscription]struct{}{},
	}
	if s.wrappers != nil {
		// It would go around them.
		b.traits.TrySend = nil
	}
	b.env.Driver, b.env.Log, b.env.Topology = d, cfg.Logger, topology.New(d, cfg)
	b.env.Outbound = outbound.New(d, b.traits, b.env.Topology, cfg.PublishTimeout)
	b.life, b.end = context.WithCancel(context.Background())
	b.patience, b.losePatience = context.WithCancel(context.Background())
	b.async.init()
	if s.middleware != nil {
		b.middleware = chainPublish(b.publishIntercepted, s.middleware)
	}
	return b, nil
}

// Logger returns the logger that the bus writes to.
func (b *Bus) Logger() *slog.Logger { return b.env.Log }

// Backend returns the scheme of the bus's URL.
func (b *Bus) Backend() string { return b.scheme }

// Capabilities are what only some backends can do. The others return
// [errors.ErrUnsupported].
type Capabilities struct {
	// Replay is [Bus.Seek] and [StartAt].
	Replay bool
	// Delete is [Bus.Delete].
	Delete bool
}

// Capabilities returns those of the bus's backend.
func (b *Bus) Capabilities() Capabilities {
	return Capabilities{Replay: b.traits.Replay, Delete: b.traits.Delete}
}

// Health returns nil if the broker answers.
func (b *Bus) Health(ctx context.Context) error { return b.call(ctx, b.env.Driver.Ping) }

// Declare creates sources, so that a group keeps messages before it has a member.
func (b *Bus) Declare(ctx context.Context, sources ...Source) error {
	for _, from := range sources {
		if _, err := resolve(from); err != nil {
			return err
		}
	}
	errs := make([]error, len(sources))
	for i, from := range sources {
		_, priorities := from.(priorityQueue)
		errs[i] = b.persist(ctx, func(ctx context.Context) error {
			_, err := b.env.Topology.Prepare(ctx, locate(from), priorities, topology.Wish{})
			return err
		})
		// What is missing is worth listing in full.
		if errs[i] != nil && !errors.Is(errs[i], ErrNotFound) {
			return errs[i]
		}
	}
	return topology.JoinMissing(errs)
}

// call runs f, which uses the driver, with a context that Close ends.
func (b *Bus) call(ctx context.Context, f func(context.Context) error) error {
	b.mu.Lock()
	if b.closed.Load() {
		b.mu.Unlock()
		return ErrClosed
	}
	b.calls.Add(1)
	b.mu.Unlock()
	defer b.calls.Done()
	if err := ctx.Err(); err != nil {
		return err
	}

	bound, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.life, cancel)()
	switch err := f(bound); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return retry.Because(ctx.Err(), err)
	case b.closed.Load():
		return ErrClosed
	default:
		return err
	}
}

// persist is call, through passing failures.
func (b *Bus) persist(ctx context.Context, f func(context.Context) error) error {
	return b.call(ctx, func(ctx context.Context) error {
		ctx, cancel := retry.Bound(ctx, retry.Patience)
		defer cancel()
		return retry.Do(ctx, func() error { return f(ctx) })
	})
}
