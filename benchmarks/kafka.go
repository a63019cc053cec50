package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/integration/brokers"
)

// partitions is Ferry's default number of shards.
const partitions = 4

func kafkaSuite() suite {
	var (
		ours      = ferry{}.contender()
		gatherer  = contender{rawFamily, "sarama, gathered requests", openGatheringSarama, openFranz}
		plain     = contender{rawFamily, "sarama", openSarama, openFranz}
		franz     = contender{rawFamily, "franz-go", openFranz, nil}
		watermill = []contender{
			{watermillFamily, "defaults", watermillKafka(false), openFranz},
			{watermillFamily, "tuned", watermillKafka(true), openFranz},
		}
		frameworks = append(slices.Clone(watermill),
			contender{cdkFamily, "defaults", cdkKafka(false), openFranz},
			contender{cdkFamily, "tuned", cdkKafka(true), openFranz})
		keyed = shape{keyed: true}
	)
	publish := func(callers, batch int) benchmark {
		return benchmark{
			name: "kafka/publish-" + byLoad(callers, batch), about: "Keyed and idempotent, to 4 partitions, with acks from all replicas.",
			load: publishing(callers, batch), shape: keyed,
			contenders: append([]contender{ours, gatherer, plain, franz, identifying(openFranz)}, frameworks...), targets: targets(target(0.9, rawFamily)),
		}
	}
	call := func(callers int) benchmark {
		return benchmark{
			name: "kafka/rpc-" + byCallers(callers), about: "Requests and replies are idempotent, with acks from all replicas.",
			load:       requesting(callers),
			contenders: append(ferry{}.callers(callers), contender{rawFamily, "franz-go", openFranzRPC, nil}), targets: targets(target(0.8, rawFamily)),
		}
	}
	return suite{broker: brokers.Kafka, warmUp: []contender{ours, franz}, cases: []benchmark{
		publish(1, 1), publish(64, 1), publish(1, 100),
		{
			name: "kafka/drain", about: "A group drains 4 partitions of keyed messages into an empty handler, and commits.",
			load: draining(), shape: keyed,
			contenders: append([]contender{ours, plain, franz, identifying(openFranz)}, frameworks...), targets: targets(target(4, watermillFamily)),
		},
		{
			name:  "kafka/drain-slow-handler-in-key-order",
			about: "The handler takes 1 ms, and up to 64 may run at once on 4 partitions. The Go CDK keeps no order.",
			load:  draining(), shape: shape{keyed: true, slow: true},
			contenders: append([]contender{ours, franz}, frameworks...), targets: targets(target(12, watermillFamily), target(2, cdkFamily)),
		},
		call(1), call(64),
		{
			name: "kafka/latency", about: "From the call of publish to the handler, at 1,000 keyed messages a second.",
			load: pacing(), shape: keyed,
			contenders: append([]contender{ours, plain, franz}, watermill...), targets: targets(target(1.2, rawFamily), target(1, watermillFamily)),
		},
	}}
}

// createKafkaTopic returns a client that has seen the topic's leaders.
func createKafkaTopic(s *session, topic string, partitions int32) sarama.Client {
	config := tune(sarama.NewConfig())
	config.Metadata.Retry.Max, config.Metadata.Retry.Backoff = 1000, 5*time.Millisecond
	conn := must(sarama.NewClient(s.hosts(), config))
	admin := closing(s, must(sarama.NewClusterAdminFromClient(conn)))
	if err := admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: -1}, false); !errors.Is(err, sarama.ErrTopicAlreadyExists) {
		check(err)
	}
	s.removing(func(context.Context) error { return admin.DeleteTopic(topic) })
	for partition := range partitions {
		eventually(s, func() error {
			_, err := conn.GetOffset(topic, partition, sarama.OffsetNewest)
			return err
		})
	}
	return conn
}

// guarantee gives a sarama configuration the guarantees of Ferry.
func guarantee(c *sarama.Config) *sarama.Config {
	c.Producer.RequiredAcks, c.Producer.Idempotent, c.Net.MaxOpenRequests = sarama.WaitForAll, true, 1
	c.Producer.Return.Successes = true
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	return c
}

func tune(c *sarama.Config) *sarama.Config {
	c.Version = sarama.V3_8_0_0
	c.ChannelBufferSize = 4096
	c.Metadata.Full, c.Metadata.AllowAutoTopicCreation = false, false
	c.Consumer.MaxWaitTime = 100 * time.Millisecond
	c.Consumer.MaxProcessingTime = patience // Or a partition whose handler is busy drops out of the fetches.
	return c
}

func saramaConfig(defaults *sarama.Config, tuned bool) *sarama.Config {
	if tuned {
		tune(defaults)
	}
	return guarantee(defaults)
}
