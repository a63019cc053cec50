package kafka_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
)

// plainClient is sarama as its own users know it. It connects for each call, so
// that it is not in the way of cases that count goroutines or restart the broker.
type plainClient struct{ cfg *driver.Config }

func plainAt(t *testing.T, url string) plainClient {
	t.Helper()
	cfg, err := driver.ParseURL(url)
	must(t, err)
	return plainClient{cfg}
}

func (p plainClient) config() *sarama.Config {
	conf := sarama.NewConfig()
	conf.Net.TLS.Enable, conf.Net.TLS.Config = p.cfg.TLS != nil, p.cfg.TLS
	conf.Net.SASL.Enable, conf.Net.SASL.User, conf.Net.SASL.Password = p.cfg.User != "", p.cfg.User, p.cfg.Password
	conf.Metadata.Full, conf.Metadata.AllowAutoTopicCreation = false, false
	conf.Metadata.Retry.Max, conf.Producer.Retry.Max = 100, 100
	conf.Producer.RequiredAcks, conf.Producer.Return.Successes = sarama.WaitForAll, true
	conf.Consumer.Offsets.Initial, conf.Consumer.MaxWaitTime = sarama.OffsetOldest, 50*time.Millisecond
	conf.Consumer.Group.Heartbeat.Interval = 100 * time.Millisecond
	return conf
}

func (p plainClient) administer(do func(sarama.ClusterAdmin) error) error {
	admin, err := sarama.NewClusterAdmin(p.cfg.Hosts, p.config())
	if err != nil {
		return err
	}
	defer admin.Close()
	return do(admin)
}

// create makes a topic with settings given as name, value, ..., and waits for its leaders.
func (p plainClient) create(t *testing.T, topic string, partitions int32, settings ...string) {
	t.Helper()
	detail := &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: map[string]*string{}}
	for pair := range slices.Chunk(settings, 2) {
		detail.ConfigEntries[pair[0]] = &pair[1]
	}
	must(t, p.administer(func(admin sarama.ClusterAdmin) error { return admin.CreateTopic(topic, detail, false) }))
	eventually(t, "the topic's leaders", func() bool {
		_, _, err := p.extent(topic)
		return err == nil
	})
}

func (p plainClient) setting(t *testing.T, topic, name string) (value string) {
	t.Helper()
	must(t, p.administer(func(admin sarama.ClusterAdmin) error {
		results, err := admin.DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{name}}}, sarama.DescribeConfigsOptions{})
		if err == nil {
			value = results[0].Configs[0].Value
		}
		return err
	}))
	return value
}

func (p plainClient) extent(topic string) (first, end map[int32]int64, err error) {
	client, err := sarama.NewClient(p.cfg.Hosts, p.config())
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	partitions, err := client.Partitions(topic)
	first, end = map[int32]int64{}, map[int32]int64{}
	for _, partition := range partitions {
		if first[partition], err = client.GetOffset(topic, partition, sarama.OffsetOldest); err != nil {
			break
		}
		if end[partition], err = client.GetOffset(topic, partition, sarama.OffsetNewest); err != nil {
			break
		}
	}
	return first, end, err
}

// trim deletes all that a topic holds, as retention would.
func (p plainClient) trim(topic string) error {
	_, end, err := p.extent(topic)
	if err != nil {
		return err
	}
	return p.administer(func(admin sarama.ClusterAdmin) error { return admin.DeleteRecords(topic, end) })
}

func (p plainClient) produce(conf *sarama.Config, msgs ...*sarama.ProducerMessage) error {
	producer, err := sarama.NewSyncProducer(p.cfg.Hosts, conf)
	if err != nil {
		return err
	}
	defer producer.Close()
	return producer.SendMessages(msgs)
}

// dump returns all that a topic holds, one partition after another.
func (p plainClient) dump(ctx context.Context, topic string) ([]*sarama.ConsumerMessage, error) {
	first, end, err := p.extent(topic)
	if err != nil {
		return nil, err
	}
	consumer, err := sarama.NewConsumer(p.cfg.Hosts, p.config())
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	var all []*sarama.ConsumerMessage
	for partition := range int32(len(end)) {
		if first[partition] == end[partition] {
			continue
		}
		reader, err := consumer.ConsumePartition(topic, partition, first[partition])
		if err != nil {
			return nil, err
		}
		for last := int64(-1); last+1 < end[partition] && ctx.Err() == nil; {
			select {
			case m := <-reader.Messages():
				all, last = append(all, m), m.Offset
			case <-ctx.Done():
			}
		}
		reader.Close()
	}
	return all, ctx.Err()
}

func (p plainClient) Write(_ context.Context, queue core.Object, msgs ...conformance.PlainMessage) error {
	var records []*sarama.ProducerMessage
	for _, m := range msgs {
		record := &sarama.ProducerMessage{Topic: queue.Name, Value: sarama.ByteEncoder(m.Body)}
		for name, value := range m.Headers {
			header := sarama.RecordHeader{Key: []byte(name)}
			if value != nil {
				header.Value = fmt.Append(nil, value)
			}
			record.Headers = append(record.Headers, header)
		}
		records = append(records, record)
	}
	return p.produce(p.config(), records...)
}

func (p plainClient) Read(ctx context.Context, queue core.Object, n int) ([]conformance.PlainMessage, error) {
	all, err := p.dump(ctx, queue.Name)
	var msgs []conformance.PlainMessage
	for _, m := range all {
		if m.Key == nil && len(msgs) < n {
			headers := map[string]any{}
			for _, h := range m.Headers {
				headers[string(h.Key)] = string(h.Value)
			}
			msgs = append(msgs, conformance.PlainMessage{Body: m.Value, Headers: headers})
		}
	}
	return msgs, err
}

func headerOf(m *sarama.ConsumerMessage, name string) string {
	for _, h := range m.Headers {
		if string(h.Key) == name {
			return string(h.Value)
		}
	}
	return ""
}

// join runs a member of a consumer group, which marks all that it gets, until stop is called.
func (p plainClient) join(t *testing.T, group, topic string, strategy sarama.BalanceStrategy, seen *tally) (stop func()) {
	t.Helper()
	conf := p.config()
	conf.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategy}
	member, err := sarama.NewConsumerGroup(p.cfg.Hosts, group, conf)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := member.Consume(ctx, []string{topic}, marker{seen}); err != nil && ctx.Err() == nil {
				t.Errorf("the plain member: %v", err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		member.Close()
	})
	t.Cleanup(stop)
	return stop
}

type marker struct{ seen *tally }

func (marker) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (marker) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m marker) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		session.MarkMessage(record, "")
		m.seen.add(string(record.Value))
	}
	return nil
}

// awaitShares waits until the members of a stable group hold so many partitions of a
// topic, in ascending order, and returns the name of its assignor.
func (p plainClient) awaitShares(t *testing.T, group, topic string, want ...int) (assignor string) {
	t.Helper()
	must(t, p.administer(func(admin sarama.ClusterAdmin) error {
		eventually(t, fmt.Sprint("shares of ", want), func() bool {
			groups, err := admin.DescribeConsumerGroups([]string{group})
			if err != nil || groups[0].State != "Stable" {
				return false
			}
			var shares []int
			for _, member := range groups[0].Members {
				assignment, err := member.GetMemberAssignment()
				must(t, err)
				shares = append(shares, len(assignment.Topics[topic]))
			}
			slices.Sort(shares)
			assignor = groups[0].Protocol
			return slices.Equal(shares, want)
		})
		return nil
	}))
	return assignor
}
