package conformance

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

func (t *T) publish(bus core.Publisher, to core.Destination, msgs ...*core.Message) {
	if err := bus.Publish(t.ctx, to, msgs...); err != nil {
		t.Fatalf("Publish: %v", err)
	}
}

func (t *T) declare(bus *core.Bus, sources ...core.Source) {
	if err := bus.Declare(t.ctx, sources...); err != nil {
		t.Fatalf("Declare: %v", err)
	}
}

func (t *T) subscribe(bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Subscription {
	sub, err := bus.Subscribe(t.ctx, from, opts...)
	if err != nil {
		t.Fatalf("Subscribe to %s: %v", core.NameOf(from), err)
	}
	return sub
}

// subscribeError is for a Subscribe that should fail.
func (t *T) subscribeError(bus *core.Bus, from core.Source, opts ...core.SubscribeOption) error {
	sub, err := bus.Subscribe(t.ctx, from, opts...)
	if err == nil {
		t.Must(sub.Close(t.ctx))
	}
	return err
}

func (t *T) receive(sub *core.Subscription) *core.Delivery {
	d, err := sub.Receive(t.ctx)
	if err != nil {
		t.Fatalf("Receive: %v", err)
	}
	return d
}

// take receives and acks n messages.
func (t *T) take(sub *core.Subscription, n int) []*core.Message {
	msgs := make([]*core.Message, n)
	for i := range msgs {
		d := t.receive(sub)
		msgs[i] = d.Clone()
		d.Ack()
	}
	return msgs
}

func (t *T) peek(bus *core.Bus, q core.Queue) []*core.Message {
	msgs, err := bus.Peek(t.ctx, q, 1000)
	if err != nil {
		t.Fatalf("Peek: %v", err)
	}
	return msgs
}

func (t *T) inspect(bus *core.Bus, r core.Resource) core.Info {
	info, err := bus.Inspect(t.ctx, r)
	if err != nil {
		t.Fatalf("Inspect %s: %v", core.NameOf(r), err)
	}
	return info
}

// objects returns what r needs on the broker, its main object first.
func (t *T) objects(bus *core.Bus, r core.Resource) []core.Object {
	objects, err := bus.Plan(r)
	if err != nil || len(objects) == 0 {
		t.Fatalf("Plan of %s: %d objects, error %v", core.NameOf(r), len(objects), err)
	}
	return objects
}

// deadLetters takes n dead letters of a source.
func (t *T) deadLetters(bus *core.Bus, of core.Source, n int) []*core.Message {
	sub := t.subscribe(bus, core.DeadLetters(of))
	msgs := t.take(sub, n)
	t.Must(sub.Close(t.ctx))
	return msgs
}

// holds checks that a new member of a source gets these messages and no others.
func (t *T) holds(bus *core.Bus, from core.Source, ids ...string) {
	w := t.watch(bus, from, nil)
	w.exactly(ids...)
	w.stop()
}

// stream is a publisher that sends one small batch after another.
type stream struct {
	t         *T
	confirmed list[string]
	stopping  atomic.Bool
	wait      func()
}

// stream publishes until it is stopped. Under a fault, a call may fail.
func (t *T) stream(bus *core.Bus, to core.Destination, keys ...string) *stream {
	s := &stream{t: t}
	s.wait = t.Go(func() {
		for round := 0; !s.stopping.Load() && t.ctx.Err() == nil; round++ {
			batch := series(fmt.Sprintf("s%06d-", round), len(keys), keys...)
			if bus.Publish(t.ctx, to, batch...) == nil {
				s.confirmed.add(idsOf(batch)...)
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	return s
}

// advance waits until more messages have been confirmed.
func (s *stream) advance() {
	before := s.confirmed.len()
	s.t.await("a publish to be confirmed", func() bool { return s.confirmed.len() > before })
}

// stop returns the IDs whose Publish returned nil.
func (s *stream) stop() []string {
	s.stopping.Store(true)
	s.wait()
	return s.confirmed.all()
}

// awaitLive publishes until a live subscriber shows that it is back.
func (t *T) awaitLive(bus *core.Bus, w *watcher) {
	id := core.NewID()
	t.await("the live subscriber to receive again", func() bool {
		t.publish(bus, w.to, msg(id))
		t.pause(50 * time.Millisecond)
		return slices.Contains(w.handled(), id)
	})
}

// promptly fails unless f returns soon after a context with that limit has ended.
func (t *T) promptly(what string, limit time.Duration, f func(context.Context) error) error {
	const slack = 5 * time.Second
	start := time.Now()
	err := f(t.within(limit))
	t.check(time.Since(start) < limit+slack, "%s took %v, with a deadline of %v", what, time.Since(start), limit)
	return err
}
