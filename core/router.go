package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core/internal/consume"
	"github.com/ferry/ferry/core/internal/topology"
)

// Router runs handlers for sources. Add middleware and routes, then start it.
type Router struct {
	subscriber Subscriber
	// life ends when Shutdown is called, and interrupts a Start.
	life context.Context
	end  context.CancelFunc
	// starting is held by Start.
	starting sync.Mutex

	mu         sync.Mutex
	middleware []Middleware
	routes     []*route
	started    bool
	// misuse is reported by Start and Health, since Use and Handle return nothing.
	misuse error
}

type route struct {
	from    Source
	opts    []SubscribeOption
	handler Handler
	batch   BatchHandler
	paused  bool
	// subscription is nil until the router has started.
	subscription *Subscription
}

// NewRouter returns a router with no routes.
func NewRouter(s Subscriber) *Router {
	r := &Router{subscriber: s}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Use wraps the handlers of all routes, added before or after. The first
// middleware is the outermost.
func (r *Router) Use(mws ...Middleware) {
	r.configure("Use", slices.ContainsFunc(mws, func(mw Middleware) bool { return mw == nil }), func() {
		r.middleware = append(r.middleware, mws...)
	})
}

// Handle adds a route. Two routes for one source are two members of it.
func (r *Router) Handle(from Source, h Handler, opts ...SubscribeOption) {
	r.configure("Handle", h == nil, func() { r.routes = append(r.routes, &route{from: from, opts: opts, handler: h}) })
}

// HandleBatch adds a route whose handler takes many messages. See [BatchLimit].
// The router's middleware still runs once for each message.
func (r *Router) HandleBatch(from Source, h BatchHandler, opts ...SubscribeOption) {
	r.configure("HandleBatch", h == nil, func() { r.routes = append(r.routes, &route{from: from, opts: opts, batch: h}) })
}

func (r *Router) configure(method string, givenNil bool, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.started:
		r.misuse = invalid("Router.%s was called after Start, and has no effect", method)
		r.logger().Error(r.misuse.Error())
	case givenNil:
		r.misuse = invalid("Router.%s was given a nil function", method)
	default:
		change()
	}
}

func (r *Router) logger() *slog.Logger {
	if bus, ok := r.subscriber.(*Bus); ok {
		return bus.Logger()
	}
	return slog.Default()
}

// Start returns once every route is subscribed. If one cannot be, no handler
// runs, and Start may be tried again. ctx bounds only the call.
func (r *Router) Start(ctx context.Context) error {
	r.starting.Lock()
	defer r.starting.Unlock()
	if err := r.begin(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	subscriptions, err := r.subscribe(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		if r.started = false; r.life.Err() != nil {
			return ErrClosed
		}
		return err
	}
	for i, rt := range r.routes {
		rt.start(subscriptions[i], r.middleware)
	}
	return nil
}

func (r *Router) begin() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.life.Err() != nil:
		return ErrClosed
	case r.started:
		return invalid("the router has already started")
	}
	r.started = r.misuse == nil
	return r.misuse
}

func (r *Router) subscribe(ctx context.Context) ([]*Subscription, error) {
	subscriptions, errs := make([]*Subscription, len(r.routes)), make([]error, len(r.routes))
	var joining errgroup.Group
	joining.SetLimit(8)
	var hopeless atomic.Bool
	for i, rt := range r.routes {
		joining.Go(func() error {
			if hopeless.Load() {
				return nil
			}
			if subscriptions[i], errs[i] = r.subscriber.Subscribe(ctx, rt.from, rt.opts...); errs[i] != nil {
				errs[i] = fmt.Errorf("route %s: %w", NameOf(rt.from), errs[i])
				// What is missing is worth listing in full.
				if !errors.Is(errs[i], ErrNotFound) {
					hopeless.Store(true)
				}
			}
			return errs[i]
		})
	}
	if joining.Wait() == nil {
		return subscriptions, nil
	}
	_ = endAll(ctx, subscriptions, (*Subscription).Close) // The first errors say more.
	return nil, topology.JoinMissing(errs)
}

func (rt *route) start(s *Subscription, mws []Middleware) {
	rt.subscription = s
	s.scope.routed.Store(true)
	if rt.paused {
		s.Pause()
	}
	if rt.batch != nil {
		s.consumer.RunBatches(s.settings.concurrency, s.settings.batchSize, s.settings.batchWait, batchRunner(rt.batch, mws))
		return
	}
	h := chain(rt.handler, mws)
	s.consumer.Run(s.settings.concurrency, func(it *consume.Item) error {
		return h(it.Context(), messageOf(it.Record, it.Failures))
	})
}

func chain(h Handler, mws []Middleware) Handler {
	for _, mw := range slices.Backward(mws) {
		h = mw(h)
	}
	return Recover(h)
}

// Shutdown stops intake, lets the running handlers finish, with what lies before
// them in their shards, flushes acks, and leaves. When ctx ends it cancels the
// handlers, which spends no attempt, and returns the context's error.
//
// A handler cannot wait for itself: given the context of one of the router's
// handlers, Shutdown only starts the drain, and returns nil.
func (r *Router) Shutdown(ctx context.Context) error {
	r.end()
	// An interrupted Start returns at once.
	r.starting.Lock()
	subscriptions := r.subscriptions()
	r.starting.Unlock()
	if own := scopeOf(ctx); slices.ContainsFunc(subscriptions, func(s *Subscription) bool { return &s.scope == own }) {
		go r.drain(context.Background()) //nolint:errcheck // Nobody is left to tell.
		return nil
	}
	return endAll(ctx, subscriptions, (*Subscription).Drain)
}

func (r *Router) drain(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, DrainTimeout)
	defer cancel()
	return r.Shutdown(ctx)
}

func endAll(ctx context.Context, subscriptions []*Subscription, end func(*Subscription, context.Context) error) error {
	var ending errgroup.Group
	for _, s := range subscriptions {
		if s != nil {
			ending.Go(func() error { return end(s, ctx) })
		}
	}
	return ending.Wait()
}

// Run starts the router, waits for ctx to end, and drains for up to
// [DrainTimeout]. It also returns after Shutdown, and with [ErrClosed] if the
// bus is closed under it; the deadline is then that of Shutdown or Close.
func (r *Router) Run(ctx context.Context) error {
	if err := r.Start(ctx); err != nil {
		return err
	}
	subscriptions := r.subscriptions()
	for _, s := range subscriptions {
		select {
		case <-ctx.Done():
		case <-s.consumer.Left():
		}
	}
	if len(subscriptions) == 0 {
		select {
		case <-ctx.Done():
		case <-r.life.Done():
		}
	}
	asked := ctx.Err() != nil || r.life.Err() != nil
	if err := r.drain(context.Background()); err != nil || asked {
		return err
	}
	return ErrClosed
}

func (r *Router) subscriptions() []*Subscription {
	r.mu.Lock()
	defer r.mu.Unlock()
	var subscriptions []*Subscription
	for _, rt := range r.routes {
		if rt.subscription != nil {
			subscriptions = append(subscriptions, rt.subscription)
		}
	}
	return subscriptions
}
