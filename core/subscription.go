package core

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/ferry/ferry/core/internal/consume"
)

// Subscription is one member of a source, from which messages are pulled. It is
// safe for concurrent use, and rejoins by itself after a fault.
type Subscription struct {
	scope    scope
	settings subscribeSettings
	consumer *consume.Consumer
}

// scope is what the context of a delivery knows about its subscription.
type scope struct {
	bus    *Bus
	source Source
	// routed says that a Router runs handlers for it.
	routed atomic.Bool
}

type scopeKey struct{}

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

// SourceFrom returns the source of the message that ctx came with, or nil.
func SourceFrom(ctx context.Context) Source {
	if s := scopeOf(ctx); s != nil {
		return s.source
	}
	return nil
}

// WithSource returns a context for calling a handler with a message that no
// subscription gave. Dedup and the inbox tell consumers apart by its source.
func WithSource(ctx context.Context, from Source) context.Context {
	return context.WithValue(ctx, scopeKey{}, &scope{source: from})
}

// Receive waits for a message. It offers none whose key has an earlier message
// that is not yet settled, and at most Prefetch unsettled ones.
func (s *Subscription) Receive(ctx context.Context) (*Delivery, error) {
	it, err := s.consumer.Take(ctx)
	if err != nil {
		return nil, err
	}
	d := &Delivery{ctx: it.Context(), consumer: s.consumer}
	d.Message = &d.message
	d.message.fill(it.Record, it.Failures)
	d.item.Store(it)
	return d, nil
}

// Close gives the unsettled deliveries back at once, flushes acks, and leaves.
func (s *Subscription) Close(ctx context.Context) error {
	defer s.forget()
	return s.consumer.Close(ctx)
}

// Drain is Close, but first waits until ctx ends for the deliveries that are out
// to be settled. Meanwhile Receive offers only what lies before them.
func (s *Subscription) Drain(ctx context.Context) error {
	defer s.forget()
	return s.consumer.Drain(ctx)
}

func (s *Subscription) forget() {
	b := s.scope.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.subscriptions, s)
}

// Pause stops offering messages. The subscription keeps its shards.
func (s *Subscription) Pause() { s.consumer.SetPaused(true) }

// Resume undoes Pause.
func (s *Subscription) Resume() { s.consumer.SetPaused(false) }

// Health returns why the subscription cannot receive just now, or nil.
func (s *Subscription) Health() error { return s.consumer.Health() }

// ReplyAddress is what to put in ReplyTo for a reply to reach this [Inbox]. Ask
// for each request, since it may change when the bus reconnects.
func (s *Subscription) ReplyAddress() string { return s.consumer.Address() }

// SubscriptionStats count what a subscription has done.
type SubscriptionStats = consume.Stats

// Stats returns the counts so far.
func (s *Subscription) Stats() SubscriptionStats { return s.consumer.Stats() }

// Delivery is a received message. It must be settled with Ack or Fail, and only
// the first such call counts.
type Delivery struct {
	*Message

	message  Message
	ctx      context.Context
	consumer *consume.Consumer
	item     atomic.Pointer[consume.Item]
}

// Ack says that the message is handled.
func (d *Delivery) Ack() { d.settle(nil) }

// Fail has the effect of a [Handler] that returns err.
func (d *Delivery) Fail(err error) { d.settle(cmp.Or(err, errFailed)) }

func (d *Delivery) settle(err error) {
	if it := d.item.Swap(nil); it != nil {
		d.consumer.Settle(it, err)
	}
}

// Context ends when the message may have gone to another member, after which
// settling it may have no effect.
func (d *Delivery) Context() context.Context { return d.ctx }
