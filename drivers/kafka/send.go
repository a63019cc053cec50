package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// metadataLag is ample time for news of a topic to reach every healthy broker.
const metadataLag = 250 * time.Millisecond

// target is where one Send goes.
type target struct {
	topic string
	// inbox is set for a reply to Ferry, which reads only the first partition.
	inbox string
	// grows says that Ferry may raise the topic's limit on message size.
	grows bool
}

func (c *client) Send(ctx context.Context, to driver.Destination, _ driver.Spec, records []*driver.Record) error {
	if to.Kind == driver.Reply {
		return c.reply(ctx, to.Name, records)
	}
	topic, err := c.topicOf(ctx, to)
	if err != nil {
		return notSent(err)
	}
	// A topic under its own name may be older than Ferry, and its limit deliberate.
	grows := topic != to.Name || c.cfg.MaxBody > driver.DefaultMaxBody
	return c.produce(ctx, target{topic: topic, grows: grows && !to.Attached && !c.cfg.Verify}, records)
}

func (c *client) reply(ctx context.Context, address string, records []*driver.Record) error {
	var t target
	t.topic, t.inbox = parseReplyAddress(address)
	t.grows = t.topic == c.names.replies && !c.cfg.Verify
	// Requesters choose the address, and must not get at queues or the catalog by it.
	if strings.HasPrefix(t.topic, driver.NamePrefix) && !isReplyTopic(t.topic) {
		return driver.Refused(fmt.Errorf("kafka: topic %q is not for replies", t.topic))
	}
	_, err := c.layout(ctx, t.topic)
	if errors.Is(err, errNoTopic) && t.inbox != "" {
		// The caller may have created it too recently for this broker to know.
		if err = sleep(ctx, metadataLag); err == nil {
			_, err = c.layout(ctx, t.topic)
		}
	}
	if errors.Is(err, errNoTopic) || codeOf(err) == sarama.ErrInvalidTopic {
		return nil // The inbox is gone.
	} else if err != nil {
		return notSent(err)
	}
	return c.produce(ctx, t, records)
}

// produce borrows a producer, since replies and the catalog have concurrent writers.
func (c *client) produce(ctx context.Context, to target, records []*driver.Record) error {
	var p *producer
	c.mu.Lock()
	if free := c.producers[to.topic]; len(free) > 0 {
		p, c.producers[to.topic] = free[len(free)-1], free[:len(free)-1]
	} else {
		p = &producer{client: c, batchLimit: batchBytes}
	}
	c.mu.Unlock()

	err := p.send(ctx, to, records)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.producers[to.topic] = append(c.producers[to.topic], p)
	return err
}

func notSent(err error) error {
	if errors.Is(err, driver.ErrRefused) {
		return err
	}
	return driver.NotSent(err)
}
