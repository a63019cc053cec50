package main

import (
	"context"
	"fmt"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/ferry/ferry/integration/brokers"
)

func rocketSuite() suite {
	ours := ferry{}.contender()
	publishers := []contender{ours, {rawFamily, "rocketmq-client-go", rawRocket(true), nil}}
	consumers := []contender{
		ours,
		{rawFamily, "rocketmq-client-go, defaults", rawRocket(false), nil},
		{rawFamily, "rocketmq-client-go, tuned", rawRocket(true), nil},
	}
	publish := func(callers, batch int, ratio float64) benchmark {
		return benchmark{
			name: "rocketmq/publish-" + byLoad(callers, batch), about: "Synchronous sends to a topic of 4 queues.",
			load: publishing(callers, batch), contenders: publishers, targets: targets(target(ratio, rawFamily)),
		}
	}
	return suite{broker: brokers.RocketMQ, warmUp: publishers, cases: []benchmark{
		publish(1, 1, 0.9), publish(64, 1, 4), publish(1, 100, 0.9),
		{
			name: "rocketmq/drain", about: "A group drains 4 queues into an empty handler.",
			load: draining(), contenders: consumers, targets: targets(target(1, rawFamily)),
		},
		{
			name: "rocketmq/drain-slow-handler-in-key-order", about: "The handler takes 1 ms, and up to 64 may run at once on 4 queues.",
			load: draining(), shape: shape{keyed: true, slow: true}, contenders: consumers, targets: targets(target(12, rawFamily)),
		},
	}}
}

func rawRocket(tuned bool) opener {
	return func(s *session) client {
		rlog.SetLogLevel("fatal")
		// The library cannot find a broker to create a topic on, so Ferry does that.
		route := ferry{}.connect(s)
		topic := must(route.bus.Plan(route.from))[0].Name
		// Without name servers, the library would ask a host on the internet for some.
		nameServers := primitive.NewPassthroughResolver(s.hosts())
		return client{publish: rocketSender(s, nameServers, topic), consume: func(handle func([]byte)) {
			options := []consumer.Option{
				consumer.WithNsResolver(nameServers), consumer.WithInstance(newName()), consumer.WithGroupName(s.name),
				consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset), consumer.WithConsumerOrder(s.keyed),
			}
			if tuned {
				options = append(options, consumer.WithPullBatchSize(1024), consumer.WithConsumeMessageBatchMaxSize(32),
					consumer.WithPullThresholdForQueue(65535), consumer.WithConsumeConcurrentlyMaxSpan(65535))
			}
			push := must(consumer.NewPushConsumer(options...))
			check(push.Subscribe(topic, consumer.MessageSelector{}, func(_ context.Context, msgs ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
				for _, m := range msgs {
					handle(m.Body)
				}
				return consumer.ConsumeSuccess, nil
			}))
			check(push.Start())
			s.onClose(func() { _ = push.Shutdown() })
		}}
	}
}

func rocketSender(s *session, nameServers primitive.NsResolver, topic string) sender {
	options := []producer.Option{producer.WithNsResolver(nameServers), producer.WithInstanceName(newName()), producer.WithGroupName(s.name)}
	if s.keyed {
		options = append(options, producer.WithQueueSelector(queueByKey{}))
	}
	p := must(producer.NewDefaultProducer(options...))
	check(p.Start())
	s.onClose(func() { _ = p.Shutdown() })
	build := func(seq int) *primitive.Message {
		m := primitive.NewMessage(topic, newBody(seq))
		m.WithProperties(newHeaders())
		if s.keyed {
			m.WithShardingKey(s.key(seq))
			m.Queue = &primitive.MessageQueue{QueueId: seq % keyCount % partitions}
		}
		return m
	}
	send := func(msgs []*primitive.Message) error {
		result, err := p.SendSync(s.ctx, msgs...)
		if err == nil && result.Status != primitive.SendOK {
			return fmt.Errorf("a send ended with status %d", result.Status)
		}
		return err
	}
	if !s.keyed {
		return sending(build, send)
	}
	return sending(build, func(msgs []*primitive.Message) error {
		// A batch goes to one queue.
		batches := map[int][]*primitive.Message{}
		for _, m := range msgs {
			batches[m.Queue.QueueId] = append(batches[m.Queue.QueueId], m)
		}
		for _, batch := range batches {
			if err := send(batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// queueByKey resolves the queue number that a message was given for its key.
type queueByKey struct{}

func (queueByKey) Select(m *primitive.Message, queues []*primitive.MessageQueue, _ string) *primitive.MessageQueue {
	return queues[m.Queue.QueueId%len(queues)]
}
