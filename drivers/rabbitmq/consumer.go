package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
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

func prefetchFor(window int) int { return min(window+queuekit.AckBatch(window), math.MaxUint16) }

// consumer is one claim.
type consumer struct {
	*queuekit.Acks
	rabbit  *rabbit
	ch      *channel
	queue   string
	durable bool
	acked   bool // read once Acks is closed
	census  bool // see isCensus
	fetched chan driver.Delivery
	closing atomic.Bool
	stopped chan struct{}
}

func (c *consumer) start(deliveries <-chan amqp.Delivery, window int, lose func(error)) {
	// The prefetch keeps this from filling up.
	c.fetched = make(chan driver.Delivery, prefetchFor(window))
	c.stopped = make(chan struct{})
	var ledger ledger
	c.Acks = queuekit.NewAcks(queuekit.AckBatch(min(window, math.MaxUint16)), func(tags []uint64) {
		c.acked = true
		c.ch.conn.socket.cork()
		defer c.ch.conn.socket.uncork()
		// An ack fails only on a closed channel, which ends the deliveries.
		ledger.settle(tags, func(tag uint64, multiple bool) { _ = c.ch.Ack(tag, multiple) })
	})
	c.ch.conn.spawn(func() {
		for d := range deliveries {
			select {
			case c.fetched <- driver.Delivery{Record: decode(&d), Receipt: d.DeliveryTag}:
			case <-c.stopped:
			}
		}
		if c.closing.Load() {
			return
		}
		err := c.ch.whyCancelled(c.queue)
		if timedOut(err) {
			c.rabbit.Logger.Warn("ferry: a message was held beyond the broker's consumer_timeout, and will be delivered again", "queue", c.queue)
			err = fmt.Errorf("%w: %w", queuekit.ErrClaimLost, err)
		}
		lose(classify(err))
	})
}

func (c *consumer) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	return queuekit.Fetch(ctx, c.fetched, into)
}

// Close closes the channel, and does not cancel the consumer first: that would
// let a shard's next consumer start while this one still holds earlier messages.
func (c *consumer) Close(ctx context.Context) error {
	c.closing.Store(true)
	close(c.stopped)
	c.Acks.Close()
	err := c.rabbit.release(ctx, c.ch, c.queue, c.acked && c.durable, c.census)
	if timedOut(err) {
		return fmt.Errorf("%w: %w", queuekit.ErrClaimLost, err)
	}
	return err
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

// ledger turns the acks of one channel into few frames.
type ledger struct {
	floor uint64          // every tag up to it is acked
	ahead map[uint64]bool // acked beyond floor+1
}

// settle acks tags in ascending order, which is the order of any one key, with
// one frame for those that leave no gap below them.
func (l *ledger) settle(tags []uint64, ack func(tag uint64, multiple bool)) {
	slices.Sort(tags)
	joined := 0
	for ; joined < len(tags) && tags[joined] == l.floor+1; joined++ {
		for l.floor++; l.ahead[l.floor+1]; l.floor++ {
			delete(l.ahead, l.floor+1)
		}
	}
	if joined > 0 {
		// Not the floor: naming a tag that was acked before is a channel error.
		ack(tags[joined-1], true)
	}
	for _, tag := range tags[joined:] {
		if l.ahead == nil {
			l.ahead = map[uint64]bool{}
		}
		l.ahead[tag] = true
		ack(tag, false)
	}
}
