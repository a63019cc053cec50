package core

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/outbound"
)

const (
	// asyncBytes bounds the unconfirmed async messages for one destination.
	asyncBytes = 8 << 20
	// maxCallbacks bounds the callbacks that have yet to run.
	maxCallbacks = 64 << 10
)

// PublishAsync returns once the messages are queued behind the earlier ones for
// their destination. It waits, until ctx ends, while 8 MiB of those are
// unconfirmed. Once it has returned, ctx no longer matters.
func (b *Bus) PublishAsync(ctx context.Context, to Destination, msgs ...*Message) (*Receipt, error) {
	return b.publishAsync(ctx, to, msgs, nil)
}

// PublishCallback is [Bus.PublishAsync] with a callback in place of a receipt.
// If it returns nil, done is called once, with what Publish would have returned.
//
// A bus's callbacks run one at a time, so they should be quick. PublishCallback
// waits while 65,536 have yet to run, and Flush and Close wait for all, so a
// callback must call none of the three. It may use the other ways to publish.
func (b *Bus) PublishCallback(ctx context.Context, to Destination, done func(error), msgs ...*Message) error {
	if done == nil {
		return invalid("the callback is nil")
	}
	if err := b.async.callbackRoom.Acquire(ctx, 1); err != nil {
		return err
	}
	_, err := b.publishAsync(ctx, to, msgs, func(err error) {
		b.async.callbacks.add(func() {
			b.async.callbackRoom.Release(1)
			done(err)
		})
	})
	if err != nil {
		b.async.callbackRoom.Release(1)
	}
	return err
}

// PublishOneWay is [Bus.PublishAsync] for a caller that will not ask: a failure
// is only logged.
func (b *Bus) PublishOneWay(ctx context.Context, to Destination, msgs ...*Message) error {
	_, err := b.publishAsync(ctx, to, msgs, func(err error) {
		if err != nil {
			b.async.callbacks.add(func() { b.env.Log.Error("ferry: one-way publish failed", "error", err) })
		}
	})
	return err
}

// Flush waits until the async publishes before it have their outcome, and their
// callbacks have run. A callback must not call it.
func (b *Bus) Flush(ctx context.Context) error {
	if b.closed.Load() {
		return ErrClosed
	}
	if err := b.env.Outbound.Flush(ctx); err != nil {
		return err
	}
	return b.async.callbacks.wait(ctx)
}

func (b *Bus) publishAsync(ctx context.Context, to Destination, msgs []*Message, then func(error)) (*Receipt, error) {
	dest, err := b.admit(to)
	if err != nil {
		return nil, err
	}
	receipt := &Receipt{open: 1, done: make(chan struct{})}
	if b.middleware != nil {
		err = b.middleware.withCopies(context.WithValue(ctx, receiptKey{b}, receipt), resourceOf(dest).(Destination), msgs)
	} else {
		err = b.enqueue(ctx, dest.Destination, msgs, receipt)
	}
	if err != nil {
		return nil, err
	}
	receipt.then = then
	receipt.release(nil)
	return receipt, nil
}

func (b *Bus) enqueue(ctx context.Context, to driver.Destination, msgs []*Message, receipt *Receipt) error {
	records := make([]*driver.Record, len(msgs))
	direct, err := b.freezeAll(ctx, to, msgs, records)
	if err != nil || len(msgs) == 0 {
		return err
	}
	size := receipt.note(records)
	if direct && ctx.Err() == nil && b.env.Outbound.TrySend(to, records) {
		return nil
	}
	p, err := b.route(ctx, to, records, direct)
	if err != nil {
		return err
	}
	room, weight := b.async.roomFor(to), int64(min(size, asyncBytes))
	if err := room.Acquire(ctx, weight); err != nil {
		return p.refuse(err)
	}
	if b.closed.Load() {
		room.Release(weight)
		return p.refuse(ErrClosed)
	}

	receipt.hold()
	left := len(p.jobs)
	for _, job := range p.jobs {
		job.Background = true
		job.Then = func(*outbound.Job) {
			if left--; left == 0 {
				room.Release(weight)
				receipt.release(p.err())
			}
		}
		b.env.Outbound.Submit(job)
	}
	return nil
}

type asyncState struct {
	callbacks    serial
	callbackRoom *semaphore.Weighted

	mu   sync.Mutex
	room map[driver.Destination]*semaphore.Weighted
}

func (a *asyncState) init() {
	a.callbackRoom, a.room = semaphore.NewWeighted(maxCallbacks), map[driver.Destination]*semaphore.Weighted{}
}

func (a *asyncState) roomFor(to driver.Destination) *semaphore.Weighted {
	if to.Kind == driver.Reply {
		// Inboxes come and go without end, so they share.
		to.Name = ""
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.room[to] == nil {
		a.room[to] = semaphore.NewWeighted(asyncBytes)
	}
	return a.room[to]
}
