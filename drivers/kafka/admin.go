package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// survey is a topic at one moment.
type survey struct {
	topic      string
	first, end offsets
}

func (c *client) survey(ctx context.Context, src driver.Source, spec driver.Spec) (s survey, err error) {
	if s.topic, err = c.resolve(ctx, src.Destination); err != nil {
		return s, err
	}
	if s.first, s.end, err = c.extent(ctx, s.topic); errors.Is(err, errNoTopic) {
		err = c.blueprintOf(src.Destination, spec).missing()
	}
	return s, err
}

func (c *client) Inspect(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Stats, error) {
	stats := driver.Stats{Backlog: driver.Unknown, Consumers: driver.Unknown}
	s, err := c.survey(ctx, src, spec)
	if err != nil {
		return stats, err
	}
	for _, end := range s.end {
		stats.Published += end
	}
	if !src.Durable() {
		return stats, nil
	}
	at, err := c.standing(ctx, c.names.group(src), s.topic, spec, s.end.partitions())
	if err != nil {
		return stats, err
	}
	cursor := make(offsets, len(s.end))
	stats.Backlog = 0
	for partition, checkpoint := range at {
		tracker := logkit.NewTracker(checkpoint)
		tracker.SkipTo(s.first[partition])
		checkpoint = tracker.Checkpoint(len(checkpoint.Acked) + 32)
		cursor[partition] = checkpoint.Offset
		stats.Backlog += max(0, s.end[partition]-checkpoint.Offset-checkpoint.SettledAhead())
	}
	stats.Cursor = cursor.String()
	members, err := c.census(ctx, src, s.topic)
	stats.Consumers = int64(members.here)
	return stats, err
}

func (c *client) Peek(ctx context.Context, src driver.Source, spec driver.Spec, visit func(*driver.Record) bool) error {
	s, err := c.survey(ctx, src, spec)
	if err != nil {
		return err
	}
	at, err := c.standing(ctx, c.names.group(src), s.topic, spec, s.end.partitions())
	if err != nil {
		return err
	}
	for _, partition := range s.end.partitions() {
		tracker := logkit.NewTracker(at[partition])
		for next := max(at[partition].Offset, s.first[partition]); next < s.end[partition]; {
			page, err := c.fetchOne(ctx, s.topic, partition, next, 0)
			if err != nil {
				return err
			}
			for _, d := range page.deliveries {
				offset := int64(d.Receipt)
				if offset < s.end[partition] && tracker.Deliver(offset) {
					if !visit(d.Record) {
						return nil
					}
					tracker.Ack(offset)
				}
			}
			if page.next == next {
				break
			}
			next = page.next
		}
	}
	return nil
}

func (c *client) Purge(ctx context.Context, src driver.Source, spec driver.Spec) error {
	s, err := c.survey(ctx, src, spec)
	if err != nil {
		return err
	}
	return c.moveGroup(ctx, src, s.topic, s.end)
}

func (c *client) Seek(ctx context.Context, src driver.Source, spec driver.Spec, to driver.Position) error {
	s, err := c.survey(ctx, src, spec)
	if err != nil {
		return err
	}
	target := s.first
	switch {
	case to.Cursor != "":
		cursor, err := logkit.ParseCursor(to.Cursor)
		if err != nil {
			return driver.Refused(err)
		}
		for p, offset := range cursor {
			if p.Broker != "" || int(p.ID) >= len(s.end) || offset > s.end[p.ID] {
				return driver.Refused(fmt.Errorf("%w cursor: topic %q has no offset %d in partition %d", driver.ErrInvalid, s.topic, offset, p.ID))
			}
			target[p.ID] = offset
		}
	case to.Time.UnixMilli() > 0:
		found, err := c.listOffsets(ctx, s.topic, to.Time.UnixMilli())
		if err != nil {
			return err
		}
		for partition := range min(len(found), len(target)) {
			if target[partition] = found[partition]; found[partition] < 0 {
				target[partition] = s.end[partition]
			}
		}
	}
	return c.moveGroup(ctx, src, s.topic, target)
}

func (c *client) Delete(ctx context.Context, src driver.Source, _ driver.Spec) error {
	if src == (driver.Source{}) {
		return c.deleteNamespace(ctx)
	}
	topic, err := c.resolve(ctx, src.Destination)
	if err != nil {
		return err
	}
	l, err := c.freshLayout(ctx, topic)
	if errors.Is(err, errNoTopic) {
		return nil // Kafka deletes offsets with their topic.
	} else if err != nil {
		return err
	}
	if src.Durable() {
		if err := c.deleteGroup(ctx, src, topic, len(l.leaders)); err != nil {
			return err
		}
	}
	if src.Group != "" || src.Attached {
		return nil
	}
	c.names.resolved.Delete(src.Destination)
	return c.deleteTopic(ctx, topic)
}

func (c *client) deleteNamespace(ctx context.Context) error {
	for _, topic := range []string{c.names.replies, c.names.catalog} {
		if err := c.deleteTopic(ctx, topic); err != nil {
			return err
		}
	}
	return nil
}

// deleteGroup removes only its offsets in topic from a group that may read others too.
func (c *client) deleteGroup(ctx context.Context, src driver.Source, topic string, partitions int) error {
	if _, err := c.vacant(ctx, src, topic); err != nil {
		return err
	}
	group := c.names.group(src)
	return c.withCoordinator(ctx, group, func(addr string) error {
		var code sarama.KError
		var err error
		if group == src.Group {
			code, err = c.deleteOffsets(ctx, addr, group, topic, partitions)
		} else {
			var response *sarama.DeleteGroupsResponse
			if response, err = ask(ctx, c.pool, addr, 0, (*sarama.Broker).DeleteGroups, &sarama.DeleteGroupsRequest{Version: 1, Groups: []string{group}}); err == nil {
				code = response.GroupErrorCodes[group]
			}
		}
		switch {
		case err != nil, code == sarama.ErrGroupIDNotFound:
			return err
		case code == sarama.ErrNonEmptyGroup, code == sarama.ErrGroupSubscribedToTopic:
			return inUse(group)
		}
		return failure(code, "delete group", group)
	})
}

func (c *client) deleteOffsets(ctx context.Context, addr, group, topic string, partitions int) (sarama.KError, error) {
	request := &sarama.DeleteOffsetsRequest{Group: group}
	for partition := range int32(partitions) {
		request.AddPartition(topic, partition)
	}
	response, err := ask(ctx, c.pool, addr, 0, (*sarama.Broker).DeleteOffsets, request)
	if err != nil {
		return sarama.ErrNoError, err
	}
	for _, code := range response.Errors[topic] {
		if code != sarama.ErrNoError {
			return code, nil
		}
	}
	return response.ErrorCode, nil
}
