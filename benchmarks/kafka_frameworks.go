package main

import (
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"gocloud.dev/pubsub/kafkapubsub"
)

func watermillKafka(tuned bool) opener {
	return func(s *session) client {
		createKafkaTopic(s, s.name, partitions)
		marshaler := kafka.NewWithPartitioningMarshaler(func(_ string, m *message.Message) (string, error) { return m.Metadata.Get(keyHeader), nil })
		publisher := closing(s, must(kafka.NewPublisher(kafka.PublisherConfig{
			Brokers: s.hosts(), Marshaler: marshaler, OverwriteSaramaConfig: saramaConfig(kafka.DefaultSaramaSyncPublisherConfig(), tuned),
		}, quiet)))
		return client{publish: watermillSender(s, publisher), consume: func(handle func([]byte)) {
			subscriber := closing(s, must(kafka.NewSubscriber(kafka.SubscriberConfig{
				Brokers: s.hosts(), Unmarshaler: marshaler, ConsumerGroup: s.name,
				OverwriteSaramaConfig: saramaConfig(kafka.DefaultSaramaSubscriberConfig(), tuned),
			}, quiet)))
			if tuned {
				// It offers one message of each partition at a time.
				watermillLoop(s, subscriber, partitions, watermillHandler(handle))
			} else {
				watermillRouter(s, subscriber, watermillHandler(handle))
			}
		}}
	}
}

func cdkKafka(tuned bool) opener {
	return func(s *session) client {
		createKafkaTopic(s, s.name, partitions)
		config := saramaConfig(kafkapubsub.MinimalConfig(), tuned)
		options, workers := &kafkapubsub.TopicOptions{KeyName: keyHeader}, s.workers(1)
		if tuned {
			// With few senders, the calls that wait form batches.
			options.BatcherOptions.MaxHandlers, workers = 2, s.workers(4)
		}
		return client{
			publish: cdkSender(s, must(kafkapubsub.OpenTopic(s.hosts(), config, s.name, options)), nil),
			consume: func(handle func([]byte)) {
				options := &kafkapubsub.SubscriptionOptions{KeyName: keyHeader, WaitForJoin: patience}
				cdkReceive(s, must(kafkapubsub.OpenSubscription(s.hosts(), config, s.name, []string{s.name}, options)), workers, handle)
			},
		}
	}
}
