package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// replyLifetime is the retention of replies, and the age at which their segments roll.
const replyLifetime = "600000"

func (c *client) blueprintOf(d driver.Destination, spec driver.Spec) blueprint {
	b := c.blueprint(c.names.topic(d), cmp.Or(spec.Shards, c.cfg.Shards))
	b.attached = d.Attached
	if d.Kind == driver.Reply {
		b.partitions, b.permissions = 1, "Read to call, Write to answer"
		b.settings["retention.ms"], b.settings["segment.ms"] = replyLifetime, replyLifetime
	}
	return b
}

func (c *client) Objects(src driver.Source, spec driver.Spec) []driver.Object {
	if src == (driver.Source{}) {
		return []driver.Object{c.catalog.topic.object()}
	}
	b := c.blueprintOf(src.Destination, spec)
	if topic, known := c.names.resolved.Load(src.Destination); known {
		b.name = topic.(string)
	}
	if !src.Durable() {
		return []driver.Object{b.object()}
	}
	group := driver.Object{Kind: "group", Name: c.names.group(src), Permissions: "Read to consume"}
	if src.Kind == driver.Queue {
		return []driver.Object{b.object(), group}
	}
	return []driver.Object{group, b.object()}
}

func (c *client) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	topic, l, err := c.declareTopic(ctx, src.Destination, spec)
	if err != nil {
		return spec, err
	}
	switch {
	case src.Attached, spec.Shared && spec.Shards > 0:
		spec.Shards = len(l.leaders)
	case len(l.leaders) < spec.Shards:
		// The engine gives each of these shards a meaning, so it cannot do with fewer.
		return spec, c.blueprintOf(src.Destination, spec).missing()
	}
	if spec.Start != "" {
		return spec, nil
	}
	var start offsets
	switch {
	case src.Group != "":
		start, err = c.fixStart(ctx, src, topic)
	case src.Kind == driver.Queue && src.Attached:
		// What was deleted before Ferry came is no gap. Its own queues start at 0.
		start, err = c.listOffsets(ctx, topic, sarama.OffsetOldest)
	}
	spec.Start = start.String()
	return spec, err
}

func (c *client) declareTopic(ctx context.Context, d driver.Destination, spec driver.Spec) (topic string, l *layout, err error) {
	b := c.blueprintOf(d, spec)
	if b.name, err = c.resolve(ctx, d); err != nil {
		return "", nil, err
	}
	l, err = c.ensureTopic(ctx, b)
	if spare := c.names.spare(d); spare != "" && codeOf(err) == sarama.ErrInvalidTopic {
		b.name = spare
		l, err = c.ensureTopic(ctx, b)
	}
	if err == nil && d.Kind != driver.Reply {
		c.names.resolved.Store(d, b.name)
	}
	return b.name, l, err
}

// fixStart decides where a group begins: where Kafka has it, or else at the end.
func (c *client) fixStart(ctx context.Context, src driver.Source, topic string) (offsets, error) {
	// The end is read first. Then, of two processes that race, neither can record
	// a start beyond a message that was published after the other had finished.
	start, err := c.listOffsets(ctx, topic, sarama.OffsetNewest)
	if err != nil {
		return nil, err
	}
	group := c.names.group(src)
	committed, err := c.committed(ctx, group, topic, start.partitions())
	if err != nil {
		return nil, err
	}
	if len(committed) > 0 {
		// It has been reading, so any message of a partition with no offset may be unread.
		if start, err = c.listOffsets(ctx, topic, sarama.OffsetOldest); err != nil {
			return nil, err
		}
		for partition, checkpoint := range committed {
			if int(partition) < len(start) {
				start[partition] = checkpoint.Offset
			}
		}
	} else if src.Attached {
		// The catalog does not hold the start of an attached group.
		if err := c.moveGroup(ctx, src, topic, start); err != nil && !errors.Is(err, driver.ErrInUse) {
			return nil, err
		}
	}
	return start, nil
}

// standing returns where a group is in each of some partitions.
func (c *client) standing(ctx context.Context, group, topic string, spec driver.Spec, partitions []int32) (checkpoints, error) {
	start, err := logkit.ParseCursor(spec.Start)
	if err != nil {
		return nil, driver.Refused(err)
	}
	at, err := c.committed(ctx, group, topic, partitions)
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		if _, found := at[partition]; !found {
			at[partition] = logkit.Checkpoint{Offset: start[logkit.Partition{ID: partition}]}
		}
	}
	return at, nil
}
