package kafka

import (
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// offsets has one offset for each partition of a topic.
type offsets []int64

// checkpoints are the places of a group in some partitions of a topic.
type checkpoints map[int32]logkit.Checkpoint

// String returns them as a cursor.
func (o offsets) String() string {
	cursor := logkit.Cursor{}
	for partition, offset := range o {
		cursor[logkit.Partition{ID: int32(partition)}] = offset
	}
	return cursor.String()
}

func (o offsets) partitions() []int32 { return firstPartitions(len(o)) }

func firstPartitions(n int) []int32 {
	partitions := make([]int32, n)
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions
}

// listOffsets looks up sarama.OffsetOldest, sarama.OffsetNewest or a time in every
// partition. For a time, it gives -1 where no record is that new.
func (c *client) listOffsets(ctx context.Context, topic string, at int64) (found offsets, err error) {
	err = c.withLayout(ctx, topic, func(l *layout) error {
		byLeader := map[string][]int32{}
		for partition, leader := range l.leaders {
			byLeader[leader] = append(byLeader[leader], int32(partition))
		}
		found = make(offsets, len(l.leaders))
		for leader, partitions := range byLeader {
			listed, err := c.listOffsetsOn(ctx, leader, topic, partitions, at)
			if err != nil {
				return err
			}
			for i, partition := range partitions {
				found[partition] = listed[i]
			}
		}
		return nil
	})
	return found, err
}

func (c *client) listOffsetsOn(ctx context.Context, leader, topic string, partitions []int32, at int64) ([]int64, error) {
	if leader == "" {
		return nil, noLeader(topic)
	}
	request := &sarama.OffsetRequest{Version: 5, IsolationLevel: c.opts.isolation}
	for _, partition := range partitions {
		request.AddBlock(topic, partition, at, 1)
	}
	response, err := ask(ctx, c.pool, leader, 0, (*sarama.Broker).GetAvailableOffsets, request)
	if err != nil {
		return nil, err
	}
	listed := make([]int64, len(partitions))
	for i, partition := range partitions {
		block := response.GetBlock(topic, partition)
		if block == nil {
			return nil, sarama.ErrIncompleteResponse
		}
		if err := failure(block.Err, "list offsets of topic", topic); err != nil {
			return nil, err
		}
		listed[i] = block.Offset
	}
	return listed, nil
}

// extent returns the first offset and the end of every partition.
func (c *client) extent(ctx context.Context, topic string) (first, end offsets, err error) {
	if _, err = c.freshLayout(ctx, topic); err != nil {
		return nil, nil, err
	}
	if first, err = c.listOffsets(ctx, topic, sarama.OffsetOldest); err != nil {
		return nil, nil, err
	}
	if end, err = c.listOffsets(ctx, topic, sarama.OffsetNewest); err != nil {
		return nil, nil, err
	}
	if len(first) != len(end) {
		return nil, nil, errors.New("kafka: the number of partitions is changing")
	}
	return first, end, nil
}

// committed leaves out the partitions for which Kafka has no offset.
func (c *client) committed(ctx context.Context, group, topic string, partitions []int32) (found checkpoints, err error) {
	request := &sarama.OffsetFetchRequest{Version: 7, ConsumerGroup: group, RequireStable: true}
	for _, partition := range partitions {
		request.AddPartition(topic, partition)
	}
	err = c.withCoordinator(ctx, group, func(addr string) error {
		response, err := ask(ctx, c.pool, addr, 0, (*sarama.Broker).FetchOffset, request)
		if err != nil {
			return err
		}
		if err := failure(response.Err, "read offsets of group", group); err != nil {
			return err
		}
		found = checkpoints{}
		for _, partition := range partitions {
			block := response.GetBlock(topic, partition)
			if block == nil {
				return sarama.ErrIncompleteResponse
			}
			if err := failure(block.Err, "read offsets of group", group); err != nil {
				return err
			}
			if block.Offset >= 0 {
				found[partition] = logkit.Checkpoint{Offset: block.Offset, Acked: block.Metadata}
			}
		}
		return nil
	})
	return found, err
}

// commit stores checkpoints in the name of a member, or of [outsider].
func (c *client) commit(ctx context.Context, group, topic string, by identity, at checkpoints) error {
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: group, ConsumerID: by.member, ConsumerGroupGeneration: by.generation}
	for partition, checkpoint := range at {
		request.AddBlockWithLeaderEpoch(topic, partition, checkpoint.Offset, -1, 0, checkpoint.Acked)
	}
	return c.withCoordinator(ctx, group, func(addr string) error {
		response, err := ask(ctx, c.pool, addr, 0, (*sarama.Broker).CommitOffset, request)
		if err != nil {
			return err
		}
		for partition := range at {
			code, answered := response.Errors[topic][partition]
			if !answered {
				return sarama.ErrIncompleteResponse
			}
			if code == sarama.ErrUnknownTopicOrPartition {
				if _, err := c.freshLayout(ctx, topic); errors.Is(err, errNoTopic) || errors.Is(err, driver.ErrRefused) {
					return err
				}
			}
			if err := failure(code, "commit offsets of group", group); err != nil {
				return err
			}
		}
		return nil
	})
}
