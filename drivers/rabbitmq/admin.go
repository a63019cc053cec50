package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

func (r *rabbit) Inspect(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Stats, error) {
	unknown := driver.Stats{Backlog: driver.Unknown, Consumers: driver.Unknown, Published: driver.Unknown}
	if err := checkNames(src); err != nil {
		return unknown, err
	}
	if !src.Durable() {
		return unknown, r.verify(ctx, r.layout(src, spec))
	}
	stats := driver.Stats{Published: driver.Unknown}
	if err := r.eachQueue(ctx, src, spec, func(ch *amqp.Channel, shard int, name string) error {
		q, err := statOn(ch, name)
		stats.Backlog += int64(q.Messages)
		if isCensus(src, spec, shard) {
			stats.Consumers = int64(q.Consumers)
		} else if !spec.Shared && q.Consumers > 0 {
			stats.Consumers = driver.Unknown
		}
		return err
	}); err != nil {
		return unknown, err
	}
	return stats, nil
}

// isCensus reports whether every member has exactly one consumer on a queue.
func isCensus(src driver.Source, spec driver.Spec, shard int) bool {
	return src.Durable() && (shard == driver.AnyShard || !spec.Shared && spec.Shards == 1)
}

func (r *rabbit) Purge(ctx context.Context, src driver.Source, spec driver.Spec) error {
	if err := checkNames(src); err != nil {
		return err
	}
	return r.eachQueue(ctx, src, spec, func(ch *amqp.Channel, _ int, name string) error {
		_, err := ch.QueuePurge(name, false)
		return err
	})
}

func (r *rabbit) eachQueue(ctx context.Context, src driver.Source, spec driver.Spec, work func(ch *amqp.Channel, shard int, name string) error) error {
	return r.explainAbsence(ctx, src, spec, r.consuming.do(ctx, func(ch *amqp.Channel) error {
		for _, shard := range shardsOf(src, spec) {
			if err := work(ch, shard, r.queueName(src, shard)); err != nil {
				return err
			}
		}
		return nil
	}))
}

// explainAbsence turns the broker's "not found" into the list of what is missing.
func (r *rabbit) explainAbsence(ctx context.Context, src driver.Source, spec driver.Spec, err error) error {
	if absent(err) {
		if missing := r.verify(ctx, r.layout(src, spec)); missing != nil {
			return missing
		}
	}
	return err
}

// Delete goes backwards through the layout, so that the way in is closed first.
// Bindings go with their ends. The zero Source stands for the namespace's objects.
func (r *rabbit) Delete(ctx context.Context, src driver.Source, spec driver.Spec) error {
	if err := checkNames(src); err != nil {
		return err
	}
	objects := r.layout(src, spec)
	return r.consuming.do(ctx, func(ch *amqp.Channel) (err error) {
		for i := len(objects) - 1; i >= 0 && err == nil; i-- {
			switch o := objects[i]; o.kind {
			case kindQueue:
				_, err = ch.QueueDelete(o.name, false, false, false)
			case kindExchange:
				err = ch.ExchangeDelete(o.name, false, false)
			}
		}
		return err
	})
}
