package rabbitmq

import (
	"context"
	"errors"
	"slices"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

func (r *rabbit) Send(ctx context.Context, to driver.Destination, _ driver.Spec, records []*driver.Record) error {
	if err := checkNames(driver.Source{Destination: to}); err != nil {
		return err
	}
	route := r.router(to)
	errs := r.publishers.publish(ctx, len(records), func(i int, headers amqp.Table) outgoing { return route(records[i], headers) })

	// The broker closes the channel over one message without saying which, so
	// those in doubt go again one at a time, unless it refuses them all alike.
	var refusal error
	for i, err := range errs {
		switch {
		case refusal != nil && err != nil:
			errs[i] = refusal
		case err == nil || errors.Is(err, driver.ErrRefused) || !isRefusal(err) && !absent(err):
		default:
			errs[i] = r.publishers.publishOne(ctx, route(records[i], amqp.Table{}))
			if errs[i] != nil && !errors.Is(errs[i], driver.ErrRefused) {
				// Going on would store later records ahead of this one.
				return errs
			}
			if says(errs[i], amqp.AccessRefused, "access to exchange") {
				refusal = errs[i]
			}
		}
	}
	if !slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return nil
	}
	return errs
}

// router returns the function that addresses the records of one Send.
func (r *rabbit) router(to driver.Destination) func(*driver.Record, amqp.Table) outgoing {
	if to.Kind == driver.Topic {
		exchange := r.exchangeName(to)
		return func(record *driver.Record, headers amqp.Table) outgoing {
			routed := len(record.Subject) <= maxShort
			out := outgoing{exchange: exchange, message: encode(record, routed, headers)}
			if routed {
				out.key = record.Subject
			}
			if record.Shard != driver.AnyShard && !to.Attached {
				headers[headerShard] = strconv.Itoa(int(record.Shard))
			}
			return out
		}
	}
	queues := map[int32]string{} // A name costs a hash.
	return func(record *driver.Record, headers amqp.Table) outgoing {
		queue, known := queues[record.Shard]
		if !known {
			queue = r.queueName(driver.Source{Destination: to}, int(record.Shard))
			queues[record.Shard] = queue
		}
		return outgoing{key: queue, mandatory: to.Kind == driver.Queue, message: encode(record, false, headers)}
	}
}
