package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

const (
	firstPeek = 64
	// peekPatience is how long a peek waits for a message before it asks whether there still is one.
	peekPatience = time.Second
)

var errSeenEnough = errors.New("the visitor has seen enough")

// Peek borrows messages, since AMQP cannot browse. They are never acked, and
// closing the channel puts them back in their places.
func (r *rabbit) Peek(ctx context.Context, src driver.Source, spec driver.Spec, visit func(*driver.Record) bool) error {
	if err := checkNames(src); err != nil {
		return err
	}
	select {
	case r.peeking <- struct{}{}:
		defer func() { <-r.peeking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, queue := range r.queueNames(src, spec) {
		switch err := r.peekQueue(ctx, queue, visit); {
		case errors.Is(err, errSeenEnough):
			return nil
		case err != nil:
			return r.explainAbsence(ctx, src, spec, err)
		}
	}
	return nil
}

// peekQueue borrows as little as it can. A consumer's prefetch is fixed, so to
// see further it starts again with a larger one, and skips what it has shown.
func (r *rabbit) peekQueue(ctx context.Context, queue string, visit func(*driver.Record) bool) error {
	for shown, depth := 0, firstPeek; ; depth = min(depth*4, math.MaxUint16) {
		q, err := r.stat(ctx, queue)
		if err != nil || q.Messages <= shown {
			return err
		}
		if shown == math.MaxUint16 {
			return driver.Refused(fmt.Errorf("rabbitmq: cannot peek beyond %d messages of queue %q", shown, queue))
		}
		seen := 0
		err = r.borrow(ctx, queue, min(depth, q.Messages), func(d *amqp.Delivery) bool {
			seen++
			return seen <= shown || visit(decode(d))
		})
		if err != nil || seen < depth {
			return err
		}
		shown = seen
	}
}

func (r *rabbit) borrow(ctx context.Context, queue string, count int, visit func(*amqp.Delivery) bool) (err error) {
	var deliveries <-chan amqp.Delivery
	ch, err := r.consuming.open(ctx, func(ch *channel) (err error) {
		deliveries, err = subscribe(ch, queue, count, nil)
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		if failure := r.release(ctx, ch, queue, false, true); failure != nil && (err == nil || errors.Is(err, errSeenEnough)) {
			err = failure
		}
	}()

	// Other consumers, or the queue's TTL, may have taken some of the count.
	for seen, exhausted := 0, false; seen < count; {
		select {
		case d, open := <-deliveries:
			if !open {
				return classify(ch.whyCancelled(queue))
			}
			if seen++; !visit(&d) {
				return errSeenEnough
			}
			exhausted = false
		case <-time.After(peekPatience):
			if exhausted {
				return nil
			}
			// What the broker has sent arrives ahead of this answer, hence one more wait.
			q, err := r.stat(ctx, queue)
			if err != nil {
				return err
			}
			if exhausted = q.Messages == 0; !exhausted && seen == 0 && q.Consumers > 1 {
				return fmt.Errorf("%w: only the consumer of queue %q can see what waits in it", driver.ErrInUse, queue)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
