package main

import (
	"context"
	"errors"

	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	amqp "github.com/rabbitmq/amqp091-go"
	"gocloud.dev/pubsub/rabbitpubsub"
)

func watermillQuorumConfig(s *session, tuned bool) wmamqp.Config {
	config := wmamqp.NewDurableQueueConfig(s.url)
	config.Queue.Arguments = quorum
	config.Publish.ConfirmDelivery, config.Publish.Mandatory = true, true
	if tuned {
		config.Publish.ChannelPoolSize = 64
		config.Consume.Qos.PrefetchCount = 2 * rabbitPrefetch / s.workers(4)
	}
	return config
}

// watermillQuorumConsume opens many subscriptions if it is tuned, since each handles one message at a time.
func watermillQuorumConsume(s *session, tuned bool, subscriptions int, h message.NoPublishHandlerFunc) {
	subscriber := closing(s, must(wmamqp.NewSubscriber(watermillQuorumConfig(s, tuned), quiet)))
	if !tuned {
		watermillRouter(s, subscriber, h)
		return
	}
	for range subscriptions {
		watermillLoop(s, subscriber, 1, h)
	}
}

func watermillRabbit(tuned bool) opener {
	return func(s *session) client {
		declareQuorumQueue(s)
		return client{
			publish: watermillSender(s, closing(s, must(wmamqp.NewPublisher(watermillQuorumConfig(s, tuned), quiet)))),
			consume: func(handle func([]byte)) { watermillQuorumConsume(s, tuned, s.workers(4), watermillHandler(handle)) },
		}
	}
}

// watermillRabbitRPC subscribes for each call. That declares a queue, unless
// a FanOut shares one subscription among all callers.
type watermillRabbitRPC struct{ tuned, fanOut bool }

func (w watermillRabbitRPC) open(s *session) client {
	declareQuorumQueue(s)
	requests, replies := watermillQuorumConfig(s, w.tuned), watermillQuorumConfig(s, w.tuned)
	replies.Marshaler = wmamqp.DefaultMarshaler{NotPersistentDeliveryMode: true}
	replies.Publish.Mandatory = false
	replies.Queue = wmamqp.QueueConfig{GenerateName: wmamqp.GenerateQueueNameTopicName, Exclusive: true, AutoDelete: true}
	rpc := watermillRPC{
		requests:     closing(s, must(wmamqp.NewPublisher(requests, quiet))),
		replies:      closing(s, must(wmamqp.NewPublisher(replies, quiet))),
		listener:     closing(s, must(wmamqp.NewSubscriber(replies, quiet))),
		topicPerCall: !w.fanOut,
		serve:        func(h message.NoPublishHandlerFunc) { watermillQuorumConsume(s, w.tuned, 16, h) },
	}
	if w.fanOut {
		fanOut := closing(s, must(gochannel.NewFanOut(rpc.listener, quiet)))
		fanOut.AddSubscription(s.name + "_replies")
		runWatermill(s, fanOut)
		rpc.listener = fanOut
	}
	return rpc.client(s)
}

func cdkRabbit(tuned bool) opener {
	return func(s *session) client {
		// It publishes only to exchanges.
		ch := declareQuorumQueue(s)
		check(ch.ExchangeDeclare(s.name, amqp.ExchangeFanout, true, false, false, false, nil))
		s.removing(func(context.Context) error { return ch.ExchangeDelete(s.name, false, false) })
		check(ch.QueueBind(s.name, "", s.name, false, nil))
		conn := closing(s, must(amqp.Dial(s.url)))
		return client{
			publish: cdkSender(s, rabbitpubsub.OpenTopic(conn, s.name, nil), makePersistent),
			consume: func(handle func([]byte)) {
				options, workers := new(rabbitpubsub.SubscriptionOptions), s.workers(1)
				if tuned {
					options.PrefetchCount, workers = new(2*rabbitPrefetch), s.workers(4)
				}
				cdkReceive(s, rabbitpubsub.OpenSubscription(conn, s.name, options), workers, handle)
			},
		}
	}
}

func makePersistent(as func(any) bool) error {
	var p *amqp.Publishing
	if !as(&p) {
		return errors.New("the Go CDK gave no amqp.Publishing")
	}
	p.DeliveryMode = amqp.Persistent
	return nil
}
