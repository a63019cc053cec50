package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

func (r *rabbit) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	if err := checkNames(src); err != nil {
		return spec, err
	}
	if src.Attached {
		spec.Shards = 1
	}
	isNew := r.queueType == quorum && !r.Verify && !src.Attached && r.lacksQueue(ctx, src, spec)
	if err := r.ensure(ctx, r.layout(src, spec)...); err != nil {
		return spec, err
	}
	if isNew {
		if err := r.saveRegistry(ctx); err != nil {
			return spec, err
		}
	}
	if src.Group == "" || src.Attached || r.Verify || len(spec.StaleSubjects) == 0 {
		return spec, nil
	}
	return spec, r.consuming.do(ctx, func(ch *amqp.Channel) error {
		wanted := bindingKeys(spec.Subjects)
		for _, pattern := range spec.StaleSubjects {
			if key := bindingKeys([]string{pattern})[0]; !slices.Contains(wanted, key) {
				if err := ch.ExchangeUnbind(r.derive(src, "router"), key, r.exchangeName(src.Destination), false, nil); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (r *rabbit) lacksQueue(ctx context.Context, src driver.Source, spec driver.Spec) bool {
	return src.Durable() && absent(r.consuming.do(ctx, func(ch *amqp.Channel) error {
		for _, queue := range r.queueNames(src, spec) {
			if _, err := statOn(ch, queue); err != nil {
				return err
			}
		}
		return nil
	}))
}

// saveRegistry makes new quorum queues survive a crash. A node holds the entry of
// its newest one in memory for about a second, and if it is killed meanwhile, that
// queue comes back empty and with no leader. Creating another writes the entry out.
func (r *rabbit) saveRegistry(ctx context.Context) error {
	// The broker never forgets a quorum queue's name, so there are few of them.
	const names, unusedMillis = 4096, 60_000
	name := fmt.Sprintf("%sscratch.%d", driver.NamePrefix, rand.IntN(names))
	err := r.consuming.do(ctx, func(ch *amqp.Channel) error {
		args := amqp.Table{amqp.QueueTypeArg: quorum, "x-quorum-initial-group-size": int32(1), amqp.QueueTTLArg: int32(unusedMillis)}
		if _, err := ch.QueueDeclare(name, true, false, false, false, args); err != nil {
			return err
		}
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	})
	if errors.Is(err, driver.ErrRefused) {
		r.Logger.Warn("ferry: a new queue may not survive a crash of the broker in its first second", "error", err)
		return nil
	}
	return err
}

// ensure creates objects in order, or checks them if it may not.
func (r *rabbit) ensure(ctx context.Context, objects ...object) error {
	if len(objects) == 0 || r.Verify || objects[0].attached {
		return r.verify(ctx, objects)
	}
	// Processes need not agree on queue_type: a queue stays as it was made.
	otherType := map[string]string{quorum: classic, classic: quorum}[r.queueType]
	for retyped := -1; ; {
		failed := 0
		err := r.consuming.do(ctx, func(ch *amqp.Channel) error {
			for failed = max(retyped, 0); failed < len(objects); failed++ {
				o := objects[failed]
				if failed == retyped {
					o.args = queueArgs(otherType, o.args[amqp.SingleActiveConsumerArg] != nil)
				}
				if err := o.create(ch); err != nil {
					return err
				}
			}
			return nil
		})
		switch {
		case answered(err, amqp.AccessRefused):
			return fmt.Errorf("%w (topology=verify needs no right to configure)", err)
		case !says(err, amqp.PreconditionFailed, "inequivalent"):
			return err
		case failed == retyped || objects[failed].args[amqp.QueueTypeArg] != r.queueType:
			o := objects[failed]
			return fmt.Errorf("%w (someone else declared %s %q; attach to it to use it as it is)", err, o.kind, o.name)
		}
		retyped = failed
	}
}

func (o object) create(ch *amqp.Channel) error {
	switch {
	case o.kind == kindQueue:
		_, err := ch.QueueDeclare(o.name, true, false, false, false, o.args)
		return err
	case o.kind == kindExchange:
		return ch.ExchangeDeclare(o.name, o.exchangeType, true, false, o.internal, false, o.args)
	case o.toExchange:
		return ch.ExchangeBind(o.name, o.key, o.source, false, o.args)
	}
	return ch.QueueBind(o.name, o.key, o.source, false, o.args)
}

// verify lists what is absent. AMQP cannot ask for a binding, so one counts as
// absent only if one of its ends is.
func (r *rabbit) verify(ctx context.Context, objects []object) error {
	var missing []driver.Object
	gone := map[string]bool{}
	for _, o := range objects {
		var err error
		switch o.kind {
		case kindQueue:
			_, err = r.stat(ctx, o.name)
		case kindExchange:
			err = r.consuming.do(ctx, func(ch *amqp.Channel) error {
				return ch.ExchangeDeclarePassive(o.name, o.exchangeType, true, false, o.internal, false, nil)
			})
		}
		if absent(err) || o.kind == kindBinding && (gone[o.name] || gone[o.source]) {
			gone[o.name] = gone[o.name] || o.kind != kindBinding
			missing = append(missing, o.describe())
		} else if err != nil {
			return err
		}
	}
	if missing != nil {
		return &driver.MissingError{Objects: missing}
	}
	return nil
}

// stat counts a queue's consumers and ready messages.
func (r *rabbit) stat(ctx context.Context, queue string) (amqp.Queue, error) {
	var q amqp.Queue
	if err := r.consuming.do(ctx, func(ch *amqp.Channel) (err error) {
		q, err = statOn(ch, queue)
		return err
	}); err != nil {
		return amqp.Queue{}, err
	}
	return q, nil
}

func statOn(ch *amqp.Channel, queue string) (amqp.Queue, error) {
	return ch.QueueDeclarePassive(queue, true, false, false, false, nil)
}
