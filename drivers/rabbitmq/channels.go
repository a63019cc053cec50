package rabbitmq

import (
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver/queuekit"
)

// maxCalls bounds the channels that are being opened or are busy with a short
// call, including calls whose callers have given up on a silent broker.
const maxCalls = 32

// connections hands out channels for one role. It has a single connection until
// the broker's channel_max makes it open another.
type connections struct {
	settings *settings
	role     string
	calls    chan struct{} // a semaphore

	mu      sync.Mutex
	dialers []*queuekit.Redialer[*conn]
}

func newConnections(s *settings, role string) *connections {
	return &connections{settings: s, role: role, calls: make(chan struct{}, maxCalls)}
}

func (cs *connections) nth(n int) *queuekit.Redialer[*conn] {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if n == len(cs.dialers) {
		cs.dialers = append(cs.dialers, queuekit.NewRedialer(cs.settings.Hosts, func(ctx context.Context, host string) (*conn, error) {
			return cs.settings.dial(ctx, host, cs.role)
		}))
	}
	return cs.dialers[n]
}

func (cs *connections) close(ctx context.Context) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	var errs []error
	for _, d := range cs.dialers {
		errs = append(errs, d.Close(ctx))
	}
	return errors.Join(errs...)
}

// channel is an AMQP channel that has one user at a time.
type channel struct {
	*amqp.Channel
	conn *conn
	// cause waits until the channel has closed, and gives the reason. That is
	// nil if Close was called.
	cause func() error
}

// discard closes the channel without waiting.
func (ch *channel) discard() { ch.conn.spawn(func() { ch.Close() }) }

// blame replaces the library's "not open" with the broker's reason for it.
func (ch *channel) blame(err error) error {
	if errors.Is(err, amqp.ErrClosed) && ch.IsClosed() {
		if cause := ch.cause(); cause != nil {
			return cause
		}
	}
	return err
}

// open returns a new channel once setUp has succeeded on it. If ctx ends first,
// setUp may still run, and the channel is closed after it.
func (cs *connections) open(ctx context.Context, setUp func(*channel) error) (*channel, error) {
	for n := 0; ; n++ {
		c, err := cs.nth(n).Get(ctx)
		if err != nil {
			return nil, err
		}
		if ch, err := cs.openOn(ctx, c, setUp); !errors.Is(err, amqp.ErrChannelMax) {
			return ch, err
		}
	}
}

func (cs *connections) openOn(ctx context.Context, c *conn, setUp func(*channel) error) (*channel, error) {
	if err := c.awaitAllClear(ctx); err != nil {
		return nil, err
	}
	select {
	case cs.calls <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ch := &channel{conn: c}
	done := make(chan error)
	c.spawn(func() {
		defer func() { <-cs.calls }()
		var err error
		if ch.Channel, err = c.amqp.Channel(); err == nil {
			closed := ch.NotifyClose(make(chan *amqp.Error, 1))
			ch.cause = sync.OnceValue(func() error {
				if cause := <-closed; cause != nil {
					return cause
				}
				return nil
			})
			if err = ctx.Err(); err == nil {
				err = ch.blame(setUp(ch))
			}
		}
		select {
		case done <- err:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		if ch.Channel != nil {
			ch.Close()
		}
	})
	select {
	case err := <-done:
		if err != nil {
			return nil, classify(err)
		}
		return ch, nil
	case <-ctx.Done():
		return nil, c.explain(ctx.Err())
	}
}

// do runs work on a channel of its own, since the broker closes a channel over
// any error. What work writes may be read only if do returns nil.
func (cs *connections) do(ctx context.Context, work func(*amqp.Channel) error) error {
	ch, err := cs.open(ctx, func(ch *channel) error { return work(ch.Channel) })
	if err == nil {
		ch.discard()
	}
	return err
}
