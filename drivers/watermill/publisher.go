package watermill

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
)

// PublisherConfig is the settings of a [Publisher]. The zero value is ready to use.
type PublisherConfig struct {
	// Destination says what a Watermill topic is. If it is nil, each is the
	// [core.Topic] of its name.
	Destination func(topic string) core.Destination
	// Key gives a message the key that keeps it in order. It takes what
	// watermill-kafka's NewWithPartitioningMarshaler does. If it is nil, the key
	// is the message's [MetadataKey], if it has one.
	Key func(topic string, msg *message.Message) (string, error)
}

// Publisher is a Watermill publisher that publishes through Ferry.
type Publisher struct {
	bus    core.Publisher
	config PublisherConfig
}

var _ message.Publisher = (*Publisher)(nil)

// NewPublisher returns a publisher on a bus, which stays the caller's to close.
func NewPublisher(bus core.Publisher, config PublisherConfig) (*Publisher, error) {
	if bus == nil {
		return nil, errNilBus
	}
	if config.Destination == nil {
		config.Destination = func(topic string) core.Destination { return core.Topic(topic) }
	}
	return &Publisher{bus: bus, config: config}, nil
}

var errNilBus = fmt.Errorf("%w: the bus is nil", core.ErrInvalid)

// Publish is [core.Bus.Publish], with the values of the first message's context.
// The end of that context does not stop it: middleware such as Timeout has
// ended it by the time that a router publishes what a handler returned.
func (p *Publisher) Publish(topic string, msgs ...*message.Message) error {
	if len(msgs) == 0 {
		return nil
	}
	if slices.Contains(msgs, nil) {
		return errNilMessage
	}
	converted := make([]*core.Message, len(msgs))
	for i, msg := range msgs {
		var err error
		if converted[i], err = p.convert(topic, msg); err != nil {
			return fmt.Errorf("message %q: %w", msg.UUID, err)
		}
	}
	return p.bus.Publish(context.WithoutCancel(msgs[0].Context()), p.config.Destination(topic), converted...)
}

func (p *Publisher) convert(topic string, msg *message.Message) (m *core.Message, err error) {
	m = fromWatermill(msg)
	if p.config.Key != nil {
		if m.Key, err = p.config.Key(topic, msg); err != nil {
			return nil, fmt.Errorf("its key: %w", err)
		}
	}
	if text := msg.Metadata.Get(delay.DelayedUntilKey); text != "" {
		until, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return nil, fmt.Errorf("%w: metadata %s: %w", core.ErrInvalid, delay.DelayedUntilKey, err)
		}
		// A forwarded message still says when it was due.
		if until.After(time.Now()) {
			m.DeliverAt = until
		}
	}
	return m, nil
}

// Close has nothing to flush, since Publish waits for the broker. The publisher
// works until its bus is closed, so that handlers can finish after a router has
// called this.
func (p *Publisher) Close() error { return nil }
