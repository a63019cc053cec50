package activemq

import (
	"context"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

// Inspect knows only the consumers. The broker gives other figures through JMX alone.
func (c *client) Inspect(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Stats, error) {
	stats := driver.Stats{Backlog: driver.Unknown, Consumers: driver.Unknown, Published: driver.Unknown}
	if err := c.names.checkAttached(src); err != nil {
		return stats, err
	}
	l := c.names.layout(src)
	var seen sighting
	err := c.control(ctx, func(cn *conn) (err error) {
		seen, err = cn.probe(l.scheme, composite(l.all(spec)[0]))
		return err
	})
	if cannotTell(err) {
		return stats, nil
	} else if err == nil {
		stats.Consumers = seen.consumers
	}
	return stats, err
}

func (c *client) Peek(ctx context.Context, src driver.Source, spec driver.Spec, visit func(*driver.Record) bool) error {
	peeking, stop := context.WithCancel(ctx)
	defer stop()
	var satisfied bool
	err := c.readQueues(peeking, src, spec, true, func(m *amqp.Message) {
		if !satisfied && !isMarker(m) && !visit(decode(m)) {
			satisfied = true
			stop()
		}
	})
	if satisfied {
		return nil
	}
	return err
}

func (c *client) Purge(ctx context.Context, src driver.Source, spec driver.Spec) error {
	return c.readQueues(ctx, src, spec, false, discard)
}

// readQueues browses or consumes each queue of a source to its end.
func (c *client) readQueues(ctx context.Context, src driver.Source, spec driver.Spec, browse bool, visit func(*amqp.Message)) error {
	if err := c.names.checkAttached(src); err != nil {
		return err
	}
	return c.alone(ctx, func(cn *conn) error {
		for _, name := range c.names.layout(src).all(spec) {
			if _, err := cn.readAll(reading{address: queueScheme + composite(name), browse: browse}, visit); err != nil {
				return err
			}
		}
		return nil
	})
}
