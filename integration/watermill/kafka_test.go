package watermill_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// kafkaTopic is a topic that Watermill has made.
type kafkaTopic struct {
	name  string
	url   string
	hosts []string
}

func newKafkaTopic(t *testing.T, partitions int32) kafkaTopic {
	b := broker(t, brokers.Kafka)
	k := kafkaTopic{unique("orders"), b.URL, []string{b.Addr(brokers.Plain)}}
	sub := closing(kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: k.hosts, Unmarshaler: kafka.DefaultMarshaler{}, InitializeTopicDetails: &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1},
	}, nil))(t)
	require.NoError(t, sub.SubscribeInitialize(k.name))
	return k
}

func (k kafkaTopic) publisher(t *testing.T, marshaler kafka.Marshaler) message.Publisher {
	return closing(kafka.NewPublisher(kafka.PublisherConfig{Brokers: k.hosts, Marshaler: marshaler}, nil))(t)
}

// subscriber starts a new group at the oldest record, since Subscribe does not wait to join.
func (k kafkaTopic) subscriber(t *testing.T, group string) message.Subscriber {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return closing(kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: k.hosts, Unmarshaler: kafka.DefaultMarshaler{}, ConsumerGroup: group, OverwriteSaramaConfig: config,
	}, nil))(t)
}

func TestKafkaInterop(t *testing.T) {
	for name, topicOf := range map[string]func(string) core.Topic{"by name": func(s string) core.Topic { return core.Topic(s) }, "attached": core.AttachTopic} {
		t.Run(name, func(t *testing.T) {
			k := newKafkaTopic(t, 4)
			bus, topic := open(t, k.url), topicOf(k.name)
			pair{
				bus: bus, to: topic, sub: join(t, bus, topic.Group(unique("new"))),
				topic: k.name, pub: k.publisher(t, kafka.DefaultMarshaler{}), msgs: listen(t, k.subscriber(t, unique("old")), k.name),
			}.exchange(t)
		})
	}
}

func TestKafkaGroupMovesToFerryAndBack(t *testing.T) {
	k, group := newKafkaTopic(t, 1), unique("billing")
	pub, old := k.publisher(t, kafka.DefaultMarshaler{}), k.subscriber(t, group)
	require.NoError(t, pub.Publish(k.name, watermillMessage("1"), watermillMessage("2"), watermillMessage("3")))
	msgs := listen(t, old, k.name)
	watermillReads(t, msgs, "1")
	require.Equal(t, "2", (<-msgs).UUID) // So the first is marked. This one is never acked.
	require.NoError(t, old.Close())

	s := join(t, open(t, k.url), core.Topic(k.name).Group(group))
	ferryReads(t, s, "2").Ack()
	require.NoError(t, s.Close(t.Context()))

	watermillReads(t, listen(t, k.subscriber(t, group), k.name), "3")
}

// During a rolling deploy, members of both kinds are in one group.
func TestKafkaGroupIsShared(t *testing.T) {
	k, group := newKafkaTopic(t, 2), unique("billing")
	bus := open(t, k.url+"?rebalance=range")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	byFerry := make(chan string)
	router := core.NewRouter(bus)
	router.Handle(core.Topic(k.name).Group(group), func(_ context.Context, m *core.Message) error {
		select {
		case byFerry <- m.ID:
		case <-ctx.Done():
		}
		return nil
	})
	require.NoError(t, router.Start(ctx))
	msgs, pub := listen(t, k.subscriber(t, group), k.name), k.publisher(t, kafka.DefaultMarshaler{})

	// Ferry has both partitions at first, so it must get one after Watermill has.
	var watermillJoined, shared bool
	for i := 0; !shared; i++ {
		id := strconv.Itoa(i)
		require.NoError(t, pub.Publish(k.name, watermillMessage(id)))
		for got := ""; got != id; {
			select {
			case got = <-byFerry:
				shared = watermillJoined && got == id
			case msg := <-msgs:
				got, watermillJoined = msg.UUID, msg.Ack()
			case <-ctx.Done():
				require.FailNow(t, "the group is not shared", "message %s, Watermill joined: %t", id, watermillJoined)
			}
		}
	}
}

func TestKafkaKeysMeetInOnePartition(t *testing.T) {
	k := newKafkaTopic(t, 8)
	bus := open(t, k.url+"?key_hash=fnv1a")
	pub := k.publisher(t, kafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) { return msg.UUID, nil }))
	const keys = 16
	for i := range keys {
		key := "customer-" + strconv.Itoa(i)
		require.NoError(t, pub.Publish(k.name, message.NewMessage(key, nil)))
		require.NoError(t, bus.Publish(t.Context(), core.Topic(k.name), &core.Message{Key: key}))
	}
	msgs, partitions := listen(t, k.subscriber(t, unique("old")), k.name), map[string][]int32{}
	for range 2 * keys {
		select {
		case msg := <-msgs:
			key, _ := kafka.MessageKeyFromCtx(msg.Context())
			partition, _ := kafka.MessagePartitionFromCtx(msg.Context())
			partitions[string(key)] = append(partitions[string(key)], partition)
			msg.Ack()
		case <-time.After(patience):
			require.FailNow(t, "messages are missing", "got %v", partitions)
		}
	}
	for key, both := range partitions {
		require.Len(t, both, 2, key)
		assert.Equal(t, both[0], both[1], key)
	}
}
