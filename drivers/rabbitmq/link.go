package rabbitmq

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

func (r *rabbit) Consume(ctx context.Context, req driver.Membership, member driver.Member) error {
	if err := checkNames(req.Source); err != nil {
		return err
	}
	l := &link{rabbit: r, req: req, member: member}
	if req.Source.Kind == driver.Reply {
		// After a cut, the broker may still hold the last inbox for the old connection.
		l.inbox = req.Source.Name + "." + rand.Text()[:8]
	}
	if req.Source.Durable() && req.Spec.Shards > 1 {
		l.presenceExchange, l.presenceKey = r.presenceExchange(), r.derive(req.Source)
	}
	return queuekit.Consume(ctx, l, req, member, r.Logger)
}

// link is one member's access to a source.
type link struct {
	rabbit *rabbit
	req    driver.Membership
	member driver.Member
	inbox  string
	depths sync.Map // by shard, the prefetch of its next consumer: see restoreOrder

	presenceExchange object
	presenceKey      string
	listener         *channel
	notes            <-chan amqp.Delivery

	stopWatching func() // ends a live subscriber's watch for overflow
}

func (l *link) ReplyAddress() string { return l.inbox }

func (l *link) Open(ctx context.Context, shard int, lose func(error)) (queuekit.Consumer, error) {
	src := l.req.Source
	ackBatch := queuekit.AckBatch(min(l.req.Window, maxPrefetch))
	c := &consumer{link: l, shard: shard, prefetch: min(l.req.Window+ackBatch, maxPrefetch)}
	if depth, ok := l.depths.LoadAndDelete(shard); ok {
		c.prefetch = depth.(int)
	}
	prepare := func(*channel) error { return nil }
	switch {
	case src.Durable():
		c.queue = l.rabbit.queueName(src, shard)
	case src.Kind == driver.Reply:
		c.queue = l.inbox
		prepare = func(ch *channel) error { return declarePrivate(ch, c.queue, amqp.Table{}) }
	default:
		c.queue = privateName("live")
		overflow, err := l.watchOverflow(ctx)
		if err != nil {
			return nil, err
		}
		prepare = func(ch *channel) error { return l.declareLive(ch, c.queue, overflow) }
	}

	var deliveries <-chan amqp.Delivery
	var err error
	c.ch, err = l.rabbit.consuming.open(ctx, func(ch *channel) (err error) {
		if err = prepare(ch); err == nil {
			deliveries, err = subscribe(ch, c.queue, c.prefetch, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.start(deliveries, ackBatch, lose)
	return c, nil
}

func privateName(role string) string {
	return driver.NamePrefix + role + "." + rand.Text()
}

// declarePrivate makes a queue that goes with its consumer or its connection,
// or by itself if it never gets a consumer.
func declarePrivate(ch *channel, name string, args amqp.Table) error {
	const unusedMillis = 60_000
	args[amqp.QueueTypeArg], args[amqp.QueueTTLArg] = classic, int32(unusedMillis)
	_, err := ch.QueueDeclare(name, false, true, true, false, args)
	return err
}

func (l *link) Listen(ctx context.Context) (err error) {
	if err := l.rabbit.ensure(ctx, l.presenceExchange); err != nil {
		return err
	}
	l.listener, err = l.rabbit.consuming.open(ctx, func(ch *channel) (err error) {
		queue := privateName("member")
		if err := declarePrivate(ch, queue, amqp.Table{}); err != nil {
			return err
		}
		if err := ch.QueueBind(queue, l.presenceKey, l.presenceExchange.name, false, nil); err != nil {
			return err
		}
		l.notes, err = ch.Consume(queue, consumerTag, true, false, false, false, nil)
		return err
	})
	return err
}

func (l *link) Hear(ctx context.Context) ([]byte, error) {
	select {
	case d, open := <-l.notes:
		if !open {
			return nil, classify(l.listener.whyCancelled("ferry.member.*"))
		}
		return d.Body, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *link) Announce(ctx context.Context, note []byte) error {
	return l.rabbit.publishers.publishOne(ctx, outgoing{exchange: l.presenceExchange.name, key: l.presenceKey, message: amqp.Publishing{Body: note}})
}

func (l *link) Close(ctx context.Context) {
	if l.stopWatching != nil {
		l.stopWatching()
	}
	if l.listener == nil {
		return
	}
	l.listener.discard()
	// After the last member, let the shard queues take back what it held: see release.
	queues := l.rabbit.queueNames(l.req.Source, l.req.Spec)
	if ctx.Err() != nil || !l.req.Spec.Shared {
		return
	}
	pollUntil(ctx, func() bool {
		if shared, err := l.rabbit.stat(ctx, queues[0]); err != nil || shared.Consumers > 0 {
			return true
		}
		return !slices.ContainsFunc(queues[1:], func(queue string) bool {
			q, err := l.rabbit.stat(ctx, queue)
			return err == nil && q.Consumers > 0
		})
	})
}
