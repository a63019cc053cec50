package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

const (
	firstPeek = 64
	// peekPatience is how long a peek waits for a message before it asks whether there still is one.
	peekPatience = 2 * time.Second
)

var errSeenEnough = errors.New("the visitor has seen enough")

// Peek borrows messages, since AMQP cannot browse. They are never acked, and
// closing the channel hands them back.
func (r *rabbit) Peek(ctx context.Context, src driver.Source, spec driver.Spec, visit func(*driver.Record) bool) error {
	if src.Attached {
		return driver.Refused(fmt.Errorf("rabbitmq: a peek counts against an attached queue's delivery limit, and could destroy messages: %w", errors.ErrUnsupported))
	}
	select {
	case r.peeking <- struct{}{}:
		defer func() { <-r.peeking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, shard := range shardsOf(src, spec) {
		p := &peek{rabbit: r, queue: r.queueName(src, shard), ordered: shard != driver.AnyShard, visit: visit}
		switch err := p.run(ctx); {
		case errors.Is(err, errSeenEnough):
			return nil
		case err != nil:
			return r.explainAbsence(ctx, src, spec, err)
		}
	}
	return nil
}

// peek is a look at one queue.
type peek struct {
	rabbit  *rabbit
	queue   string
	ordered bool
	visit   func(*driver.Record) bool
	shown   int
}

// run borrows as little as it can. A consumer's prefetch is fixed, so to see
// further it starts again with a larger one, and skips what it has shown.
func (p *peek) run(ctx context.Context) error {
	for depth := firstPeek; ; depth = deeper(depth) {
		q, err := p.rabbit.stat(ctx, p.queue)
		switch {
		case err != nil || q.Messages <= p.shown:
			return err
		case p.ordered && q.Consumers > 0:
			return p.claimed()
		case p.shown == maxPrefetch:
			return driver.Refused(fmt.Errorf("rabbitmq: cannot peek beyond %d messages of queue %q", p.shown, p.queue))
		}
		err = p.borrow(ctx, depth, min(depth, q.Messages))
		if !errors.Is(err, errShallow) && (err != nil || p.shown < depth) {
			return err
		}
	}
}

func (p *peek) claimed() error {
	return fmt.Errorf("%w: only the member that has claimed queue %q can see what waits in it", driver.ErrInUse, p.queue)
}

func (p *peek) borrow(ctx context.Context, depth, expected int) (err error) {
	var deliveries <-chan amqp.Delivery
	ch, err := p.rabbit.consuming.open(ctx, func(ch *channel) (err error) {
		deliveries, err = subscribe(ch, p.queue, depth, nil)
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, amqp.ErrClosed) {
			err = classify(ch.whyCancelled(p.queue))
		}
		// A failure here means that the channel is gone, which hands all back too.
		_ = p.rabbit.release(ctx, ch, p.queue, false, true)
	}()

	for seen := 0; seen < expected; {
		d, ok, err := p.next(ctx, deliveries, seen == 0)
		if !ok {
			return err
		}
		line := []amqp.Delivery{d}
		if seen == 0 {
			probe := func() error { return p.rabbit.probe(ctx, ch.conn, p.queue) }
			if line, err = restoreOrder(ctx, d, deliveries, depth, peekPatience, probe); err != nil {
				return err
			}
		}
		for i := range line {
			if seen++; seen > p.shown {
				if p.shown++; !p.visit(decode(&line[i])) {
					return errSeenEnough
				}
			}
		}
	}
	return nil
}

// next gives up once the queue is empty: other consumers, or the queue's TTL,
// may have taken some of what was expected.
func (p *peek) next(ctx context.Context, deliveries <-chan amqp.Delivery, first bool) (d amqp.Delivery, ok bool, err error) {
	var q amqp.Queue
	// What the broker has sent arrives ahead of its count, hence the second wait.
	for counted := false; ; counted = true {
		select {
		case d, open := <-deliveries:
			if !open {
				return d, false, amqp.ErrClosed
			}
			return d, true, nil
		case <-time.After(peekPatience):
		case <-ctx.Done():
			return d, false, ctx.Err()
		}
		if counted && q.Messages == 0 {
			return d, false, nil
		}
		if counted && first && p.ordered {
			return d, false, p.claimed()
		}
		if q, err = p.rabbit.stat(ctx, p.queue); err != nil {
			return d, false, err
		}
	}
}
