package watermill

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
)

var errNacked = errors.New("nacked by a Watermill handler")

// A feed moves the deliveries of one subscription to a channel, and their acks back.
type feed struct {
	subscription *core.Subscription
	out          chan *message.Message
	live         bool
}

func newFeed(subscription *core.Subscription, from core.Source) *feed {
	return &feed{subscription: subscription, out: make(chan *message.Message), live: core.IsLive(from)}
}

// run blocks until ctx ends or the bus is closed.
func (f *feed) run(ctx context.Context, concurrency int) error {
	defer close(f.out)
	var workers sync.WaitGroup
	for range concurrency {
		workers.Go(func() {
			for {
				d, err := f.subscription.Receive(ctx)
				if err != nil {
					return
				}
				f.deliver(ctx, d)
			}
		})
	}
	workers.Wait()
	return closeSubscription(f.subscription)
}

func closeSubscription(s *core.Subscription) error {
	ctx, cancel := context.WithTimeout(context.Background(), core.DrainTimeout)
	defer cancel()
	return s.Close(ctx)
}

// deliver leaves d unsettled if ctx ends first, which spends no attempt.
func (f *feed) deliver(ctx context.Context, d *core.Delivery) {
	err := f.offer(ctx, d)
	// Ferry repeats no live message, but Watermill's handlers count on Nack.
	for f.live && errors.Is(err, errNacked) {
		if err = pause(ctx, nackWait); err == nil {
			err = f.offer(ctx, d)
		}
	}
	switch {
	case err == nil:
		d.Ack()
	case errors.Is(err, errNacked) && ctx.Err() == nil, d.Context().Err() != nil:
		d.Fail(err)
	}
}

// offer hands out d, and returns nil if it is acked.
func (f *feed) offer(ctx context.Context, d *core.Delivery) error {
	if err := d.Context().Err(); err != nil {
		return err
	}
	handling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.Context(), cancel)()
	m := d.Message
	if f.live {
		m = m.Clone() // A handler may change the body of what is offered again.
	}
	msg := toWatermill(handling, m)
	select {
	case f.out <- msg:
	case <-handling.Done():
		return handling.Err()
	}

	// A handler whose claim is lost still counts against the concurrency.
	select {
	case <-msg.Acked():
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	// The Nack tells a handler that acks too late, and fails if its Ack came first.
	if msg.Nack() {
		return errNacked
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
