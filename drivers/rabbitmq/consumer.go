package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

// Each channel has one consumer, so that its delivery tags count up from 1.
const consumerTag = "ferry"

func subscribe(ch *channel, queue string, prefetch int, args amqp.Table) (<-chan amqp.Delivery, error) {
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	return ch.Consume(queue, consumerTag, false, false, false, false, args)
}

// whyCancelled explains a consumer whose deliveries have ended.
func (ch *channel) whyCancelled(queue string) error {
	if ch.IsClosed() {
		return ch.blame(amqp.ErrClosed)
	}
	return fmt.Errorf("the broker cancelled the consumer of queue %q, which may have been deleted", queue)
}

// consumer is one claim.
type consumer struct {
	*queuekit.Acks
	link     *link
	ch       *channel
	shard    int
	queue    string
	prefetch int
	fetched  chan driver.Delivery // the prefetch keeps it from filling up
	closed   context.Context
	close    context.CancelFunc
	// ordering lasts while restoreOrder may use the channel.
	ordering sync.WaitGroup

	ledger ledger // only Acks' goroutine uses it, after the first fetch
	acked  bool   // read once Acks is closed
}

func (c *consumer) start(deliveries <-chan amqp.Delivery, ackBatch int, lose func(error)) {
	c.fetched = make(chan driver.Delivery, c.prefetch)
	c.closed, c.close = context.WithCancel(context.Background())
	c.Acks = queuekit.NewAcks(ackBatch, c.sendAcks)
	c.ordering.Add(1)
	c.ch.conn.spawn(func() {
		err := c.receive(deliveries)
		switch {
		case c.closed.Err() != nil:
		case errors.Is(err, errShallow):
			c.link.depths.Store(c.shard, deeper(c.prefetch))
			lose(fmt.Errorf("%w: %w", queuekit.ErrClaimLost, err))
		case errors.Is(err, queuekit.ErrClaimLost):
			lose(err)
		default:
			lose(c.explain(classify(c.ch.whyCancelled(c.queue))))
		}
	})
}

// receive returns when no more can be received.
func (c *consumer) receive(deliveries <-chan amqp.Delivery) error {
	line, err := c.firstInOrder(deliveries)
	c.ordering.Done()
	if err != nil {
		return err
	}
	for i := range line {
		c.hand(&line[i])
	}
	for d := range deliveries {
		c.hand(&d)
	}
	return nil
}

// firstInOrder returns the deliveries with which a shard starts.
func (c *consumer) firstInOrder(deliveries <-chan amqp.Delivery) ([]amqp.Delivery, error) {
	if c.shard == driver.AnyShard {
		return nil, nil
	}
	select {
	case first, open := <-deliveries:
		if !open {
			return nil, amqp.ErrClosed
		}
		if handedBack(&first) > 0 {
			c.ledger.floor = first.DeliveryTag // It becomes the marker.
		}
		return restoreOrder(c.closed, first, deliveries, c.prefetch, markerPatience, func() error {
			if err := c.link.rabbit.probe(c.closed, c.ch.conn, c.queue); err != nil {
				return fmt.Errorf("%w: %w", queuekit.ErrClaimLost, err)
			}
			return nil
		})
	case <-c.closed.Done():
		return nil, c.closed.Err()
	}
}

func (c *consumer) hand(d *amqp.Delivery) {
	select {
	case c.fetched <- driver.Delivery{Record: decode(d), Receipt: d.DeliveryTag}:
	case <-c.closed.Done():
	}
}

func (c *consumer) sendAcks(tags []uint64) {
	c.acked = true
	c.ch.conn.socket.cork()
	defer c.ch.conn.socket.uncork()
	// An ack fails only on a closed channel, which ends the deliveries.
	later := c.ledger.settle(tags, c.closed.Err() == nil, func(tag uint64, multiple bool) { _ = c.ch.Ack(tag, multiple) })
	for _, tag := range later {
		c.Ack(tag)
	}
}

// explain marks the broker's consumer_timeout as the loss of this claim alone.
func (c *consumer) explain(err error) error {
	if !timedOut(err) {
		return err
	}
	c.link.rabbit.Logger.Warn("ferry: a message was held beyond the broker's consumer_timeout, and will be delivered again", "queue", c.queue)
	return fmt.Errorf("%w: %w", queuekit.ErrClaimLost, err)
}

func (c *consumer) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	return queuekit.Fetch(ctx, c.fetched, into)
}

// Close closes the channel, and does not cancel the consumer first: that would
// let a shard's next consumer start while this one still holds earlier messages.
func (c *consumer) Close(ctx context.Context) error {
	c.close()
	// The broker answers a frame on a closed channel by closing the whole connection.
	c.ordering.Wait()
	c.Acks.Close()
	src, spec := c.link.req.Source, c.link.req.Spec
	err := c.link.rabbit.release(ctx, c.ch, c.queue, c.acked && src.Durable(), isCensus(src, spec, c.shard))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.explain(err)
}

// confirmAcks makes two round trips through the queue. The broker's channel holds
// acks back while a quorum queue is busy, and drops them if it is closed meanwhile.
func confirmAcks(ch *channel, queue string) error {
	const tag = "ferry-leaving"
	if err := ch.Qos(1, 0, false); err != nil {
		return err
	}
	if _, err := ch.Consume(queue, tag, false, false, false, false, nil); err != nil {
		return err
	}
	return ch.Cancel(tag, false)
}

// probe makes a round trip through a queue, behind all that was sent on the connection.
func (r *rabbit) probe(ctx context.Context, c *conn, queue string) error {
	ch, err := r.consuming.openOn(ctx, c, func(ch *channel) error { return confirmAcks(ch, queue) })
	if err == nil {
		ch.discard()
	}
	return err
}

// release closes a consumer's channel. With watch, it waits until the queue has
// noticed: a quorum queue does so a moment later, and until then would show a
// consumer that is gone and hide the messages that it held.
func (r *rabbit) release(ctx context.Context, ch *channel, queue string, acked, watch bool) error {
	var before amqp.Queue
	if err := ch.conn.await(ctx, func() (err error) {
		if acked {
			err = confirmAcks(ch, queue)
		}
		if watch && err == nil {
			before, err = statOn(ch.Channel, queue)
		}
		return cmp.Or(ch.blame(err), ch.Close())
	}); err != nil || !watch {
		return err
	}
	pollUntil(ctx, func() bool {
		now, err := r.stat(ctx, queue)
		return err != nil || now.Consumers != before.Consumers
	})
	return nil
}

// pollUntil gives up after a while, since other members may come and go meanwhile.
func pollUntil(ctx context.Context, done func() bool) {
	const longestPause = time.Second
	for pause := time.Millisecond; !done() && pause < longestPause; pause *= 2 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
