package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

const (
	// brokerTimeout is how long a broker may wait for its replicas or its controller.
	brokerTimeout = 15 * time.Second
	// stockMessageLimit is Kafka's default for sizeSetting.
	stockMessageLimit = 1<<20 + 12
	sizeSetting       = "max.message.bytes"
)

// blueprint is a topic as Ferry would create it.
type blueprint struct {
	name       string
	partitions int
	settings   map[string]string
	// attached means that it is someone else's to create.
	attached    bool
	permissions string
}

// messageLimit is the batch size that holds a record, even if compression makes it grow.
func messageLimit(recordSize int) int {
	return max(stockMessageLimit, recordSize+recordSize/128+1024)
}

func (c *client) blueprint(name string, partitions int) blueprint {
	return blueprint{name: name, partitions: partitions, permissions: "Write to publish, Read to consume", settings: map[string]string{
		// A cluster that compacts by default would drop all but the last message of a key.
		"cleanup.policy": "delete",
		sizeSetting:      strconv.Itoa(messageLimit(c.cfg.MaxBody + driver.MaxOverhead)),
	}}
}

func (b blueprint) object() driver.Object {
	o := driver.Object{Kind: "topic", Name: b.name, Permissions: b.permissions}
	if !b.attached {
		settings := []string{"partitions=" + strconv.Itoa(b.partitions)}
		for _, name := range slices.Sorted(maps.Keys(b.settings)) {
			settings = append(settings, name+"="+b.settings[name])
		}
		o.Settings = strings.Join(settings, " ")
	}
	return o
}

func (b blueprint) missing() error {
	return &driver.MissingError{Objects: []driver.Object{b.object()}}
}

// ensureTopic creates a topic if it is absent and Ferry may.
func (c *client) ensureTopic(ctx context.Context, b blueprint) (*layout, error) {
	l, err := c.freshLayout(ctx, b.name)
	if !errors.Is(err, errNoTopic) {
		return l, err
	}
	if b.attached || c.cfg.Verify {
		return nil, b.missing()
	}
	if err := c.createTopic(ctx, b); codeOf(err) == sarama.ErrTopicAuthorizationFailed {
		return nil, fmt.Errorf("%w; %w", err, b.missing())
	} else if err != nil {
		return nil, err
	}
	// Brokers hear of it a moment after the controller.
	var pause backoff
	for {
		if l, err = c.freshLayout(ctx, b.name); !errors.Is(err, errNoTopic) {
			return l, err
		}
		if err := pause.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

func (c *client) createTopic(ctx context.Context, b blueprint) error {
	detail := &sarama.TopicDetail{NumPartitions: int32(b.partitions), ReplicationFactor: c.opts.replication, ConfigEntries: map[string]*string{}}
	for name, value := range b.settings {
		detail.ConfigEntries[name] = &value
	}
	request := &sarama.CreateTopicsRequest{Version: 4, Timeout: brokerTimeout, TopicDetails: map[string]*sarama.TopicDetail{b.name: detail}}
	return c.withController(ctx, b.name, func(addr string) error {
		response, err := ask(ctx, c.pool, addr, brokerTimeout, (*sarama.Broker).CreateTopics, request)
		if err != nil {
			return err
		}
		result := response.TopicErrors[b.name]
		if result == nil {
			return sarama.ErrIncompleteResponse
		}
		if result.Err == sarama.ErrTopicAlreadyExists {
			return nil
		}
		return explain(failure(result.Err, "create topic", b.name), result.ErrMsg)
	})
}

func (c *client) deleteTopic(ctx context.Context, topic string) error {
	request := &sarama.DeleteTopicsRequest{Version: 3, Timeout: brokerTimeout, Topics: []string{topic}}
	err := c.withController(ctx, topic, func(addr string) error {
		response, err := ask(ctx, c.pool, addr, brokerTimeout, (*sarama.Broker).DeleteTopics, request)
		if err != nil || response.TopicErrorCodes[topic] == sarama.ErrUnknownTopicOrPartition {
			return err
		}
		return failure(response.TopicErrorCodes[topic], "delete topic", topic)
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.producers, topic)
	c.mu.Unlock()
	// Until the brokers have heard, declaring it again would find the old one.
	var pause backoff
	for {
		if _, err := c.freshLayout(ctx, topic); errors.Is(err, errNoTopic) {
			return nil
		} else if err != nil {
			return err
		}
		if err := pause.wait(ctx, fmt.Errorf("kafka: topic %q is still there after it was deleted", topic)); err != nil {
			return err
		}
	}
}

// raiseMessageLimit lets a topic take batches of limit bytes. It never lowers the setting.
func (c *client) raiseMessageLimit(ctx context.Context, topic string, limit int) error {
	described, err := askAny(ctx, c.cluster, (*sarama.Broker).DescribeConfigs, &sarama.DescribeConfigsRequest{
		Version:   2,
		Resources: []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{sizeSetting}}},
	})
	if err != nil {
		return err
	}
	for _, resource := range described.Resources {
		if err := failure(sarama.KError(resource.ErrorCode), "read "+sizeSetting+" of topic", topic); err != nil {
			return err
		}
		for _, entry := range resource.Configs {
			if now, err := strconv.Atoi(entry.Value); err == nil && now >= limit {
				return nil
			}
		}
	}
	altered, err := askAny(ctx, c.cluster, (*sarama.Broker).IncrementalAlterConfigs, &sarama.IncrementalAlterConfigsRequest{
		Resources: []*sarama.IncrementalAlterConfigsResource{{
			Type: sarama.TopicResource, Name: topic,
			ConfigEntries: map[string]sarama.IncrementalAlterConfigsEntry{
				sizeSetting: {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new(strconv.Itoa(limit))},
			},
		}},
	})
	if err != nil {
		return err
	}
	if len(altered.Resources) != 1 {
		return sarama.ErrIncompleteResponse
	}
	result := altered.Resources[0]
	return explain(failure(sarama.KError(result.ErrorCode), "raise "+sizeSetting+" of topic", topic), &result.ErrorMsg)
}
