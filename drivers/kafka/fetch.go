package kafka

import (
	"context"
	"math"
	"time"

	"github.com/IBM/sarama"
)

// Kafka exceeds both limits to return the first batch, whatever its size.
const (
	partitionFetchBytes = 1 << 20
	fetchBytes          = 16 << 20
)

func (c *client) newFetch(wait time.Duration) *sarama.FetchRequest {
	return &sarama.FetchRequest{
		Version: 11, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes,
		Isolation: c.opts.isolation, SessionEpoch: -1,
	}
}

func (c *client) fetch(ctx context.Context, leader, topic string, request *sarama.FetchRequest) (*sarama.FetchResponse, error) {
	if leader == "" {
		return nil, noLeader(topic)
	}
	wait := time.Duration(request.MaxWaitTime) * time.Millisecond
	response, err := ask(ctx, c.pool, leader, wait, (*sarama.Broker).Fetch, request)
	if err != nil {
		return nil, err
	}
	return response, failure(sarama.KError(response.ErrorCode), "read topic", topic)
}

// fetchOne reads from one partition, waiting for records for up to wait.
func (c *client) fetchOne(ctx context.Context, topic string, partition int32, from int64, wait time.Duration) (p page, err error) {
	request := c.newFetch(wait)
	request.AddBlock(topic, partition, from, partitionFetchBytes, -1)
	err = c.withLayout(ctx, topic, func(l *layout) error {
		response, err := c.fetch(ctx, l.leader(partition), topic, request)
		if err != nil {
			return err
		}
		block := response.GetBlock(topic, partition)
		if block == nil { // A broker that is throttling leaves partitions out.
			return failure(sarama.ErrThrottlingQuotaExceeded, "read topic", topic)
		}
		p = decoder{topic: topic, partition: partition}.decode(block, from)
		return failure(block.Err, "read topic", topic)
	})
	return p, err
}

// checkReadable finds a missing permission before a member is called ready. The
// broker checks it before the offset, and any of them will.
func (c *client) checkReadable(ctx context.Context, topic string) error {
	request := c.newFetch(0)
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
