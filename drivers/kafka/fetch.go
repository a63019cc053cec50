package kafka

import (
	"context"
	"math"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry/ferry/core/driver"
)

// Kafka exceeds both limits to return the first batch, whatever its size.
const (
	partitionFetchBytes = 1 << 20
	fetchBytes          = 16 << 20
)

// position is where to read a partition from.
type position struct {
	partition int32
	offset    int64
}

// fetch waits for records for up to wait. It visits the partitions that the
// broker answers for, which is not all of them while it is throttling. A block is
// valid for its visit.
func (c *client) fetch(ctx context.Context, leader, topic string, from []position, wait time.Duration, visit func(i int, block *fetched)) error {
	if leader == "" {
		return noLeader(topic)
	}
	request := kmsg.NewFetchRequest()
	request.Version, request.IsolationLevel = 11, int8(c.opts.isolation)
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(wait.Milliseconds()), 1, fetchBytes
	wanted := make([]kmsg.FetchRequestTopicPartition, len(from))
	indexes := make(map[int32]int, len(from))
	for i, at := range from {
		wanted[i].Default()
		wanted[i].Partition, wanted[i].FetchOffset, wanted[i].PartitionMaxBytes = at.partition, at.offset, partitionFetchBytes
		indexes[at.partition] = i
	}
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: wanted}}

	f := frames.Get().(*frame)
	defer frames.Put(f)
	var response kmsg.FetchResponse
	if err := c.pool.transfer(ctx, leader, wait, f, &request, &response); err != nil {
		return err
	}
	for _, answered := range response.Topics {
		for at := range answered.Partitions {
			block := &answered.Partitions[at]
			if i, ok := indexes[block.Partition]; ok && answered.Topic == topic {
				visit(i, block)
			}
		}
	}
	return failure(sarama.KError(response.ErrorCode), "read topic", topic)
}

// page is what one fetch gave for one partition.
type page struct {
	deliveries []driver.Delivery
	// next is the offset to fetch from afterwards.
	next int64
}

func decodePage(topic string, block *fetched, from int64) (p page, err error) {
	d := decoder{topic: topic, partition: block.Partition, from: from}
	d.batches, p.next, err = sift(nil, topic, block, from)
	for some := make([]driver.Delivery, 64); err == nil && d.left() > 0; {
		var n int
		n, err = d.decode(some)
		p.deliveries = append(p.deliveries, some[:n]...)
	}
	return p, err
}

// fetchOne reads from one partition, waiting for records for up to wait.
func (c *client) fetchOne(ctx context.Context, topic string, partition int32, from int64, wait time.Duration) (p page, err error) {
	err = c.withLayout(ctx, topic, func(l *layout) error {
		outcome := failure(sarama.ErrThrottlingQuotaExceeded, "read topic", topic)
		if err := c.fetch(ctx, l.leader(partition), topic, []position{{partition, from}}, wait, func(_ int, block *fetched) {
			p, outcome = decodePage(topic, block, from)
		}); err != nil {
			return err
		}
		return outcome
	})
	return p, err
}

// checkReadable finds a missing permission before a member is called ready. The
// broker checks it before the offset, and any of them will.
func (c *client) checkReadable(ctx context.Context, topic string) error {
	request := &sarama.FetchRequest{Version: 11, MinBytes: 1, MaxBytes: 1, SessionEpoch: -1}
	request.AddBlock(topic, 0, math.MaxInt64, 1, -1)
	response, err := askAny(ctx, c.cluster, (*sarama.Broker).Fetch, request)
	if err != nil {
		return err
	}
	if block := response.GetBlock(topic, 0); block != nil && block.Err == sarama.ErrTopicAuthorizationFailed {
		return failure(block.Err, "read topic", topic)
	}
	return nil
}
