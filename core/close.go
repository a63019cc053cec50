package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/internal/retry"
)

// DrainTimeout is how long [Bus.Close] waits if its context has no deadline, and
// how long [Router.Run] waits for its handlers.
const DrainTimeout = 30 * time.Second

// Close drains the bus's routers, closes its subscriptions, waits for async
// publishes, and disconnects. When ctx ends, it cancels what is left and returns
// the context's error. It may be called more than once, and from any goroutine.
//
// A handler cannot wait for itself: given a handler's context, Close only starts
// closing, and returns nil.
func (b *Bus) Close(ctx context.Context) error {
	first := false
	b.closing.Do(func() { first = true })
	if first {
		go b.shutDown()
	}
	if scope := scopeOf(ctx); scope != nil && scope.bus == b && scope.routed.Load() {
		if first {
			go func() { _ = b.awaitClose(context.Background()) }() // Nobody is left to tell.
		}
		return nil
	}
	if err := b.awaitClose(ctx); first || errors.Is(err, ctx.Err()) {
		return err
	}
	return nil
}

func (b *Bus) awaitClose(ctx context.Context) error {
	ctx, cancel := retry.Bound(ctx, DrainTimeout)
	defer cancel()
	select {
	case <-b.done:
		return b.closeErr
	default:
	}
	select {
	case <-b.done:
		return b.closeErr
	case <-ctx.Done():
		b.losePatience()
		<-b.done
		return ctx.Err()
	}
}

func (b *Bus) shutDown() {
	defer close(b.done)
	defer b.losePatience()
	ctx := b.patience
	// Handlers go first, while they can still publish and get replies.
	b.endSubscriptions(ctx, true)

	b.mu.Lock()
	b.closed.Store(true)
	b.mu.Unlock()
	b.end()
	b.calls.Wait()
	b.endSubscriptions(ctx, false)

	// These fail only when a caller's context has ended, and it reports that.
	_ = b.env.Outbound.Close(ctx)
	_ = b.async.callbacks.wait(ctx)
	b.env.Topology.Close()
	if err := b.env.Driver.Close(ctx); ctx.Err() == nil {
		b.closeErr = err
	}
}

func (b *Bus) endSubscriptions(ctx context.Context, routedOnly bool) {
	b.mu.Lock()
	subscriptions := slices.Collect(maps.Keys(b.subscriptions))
	b.mu.Unlock()
	var ending sync.WaitGroup
	for _, s := range subscriptions {
		switch {
		case s.scope.routed.Load():
			ending.Go(func() { _ = s.Drain(ctx) })
		case !routedOnly:
			ending.Go(func() { _ = s.Close(ctx) })
		}
	}
	ending.Wait()
}
