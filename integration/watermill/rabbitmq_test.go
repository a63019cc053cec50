package watermill_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// quiet is needed, since watermill-amqp cannot close without a logger.
var quiet = watermill.NopLogger{}

func durablePubSub(url, service string) amqp.Config {
	return amqp.NewDurablePubSubConfig(url, amqp.GenerateQueueNameTopicNameWithSuffix(service))
}

func TestRabbitMQInteropOnWatermillsExchange(t *testing.T) {
	url, name := broker(t, brokers.RabbitMQ).URL, unique("orders")
	// This is the queue of the service that moves.
	require.NoError(t, closing(amqp.NewSubscriber(durablePubSub(url, "moved"), quiet))(t).SubscribeInitialize(name))
	bus, topic, config := open(t, url), core.AttachTopic(name), durablePubSub(url, "old")
	pair{
		bus: bus, to: topic, sub: join(t, bus, topic.Group(name+"_moved")),
		topic: name, pub: closing(amqp.NewPublisher(config, quiet))(t), msgs: listen(t, closing(amqp.NewSubscriber(config, quiet))(t), name),
	}.exchange(t)
}

func TestRabbitMQInteropOnFerrysExchange(t *testing.T) {
	url, name := broker(t, brokers.RabbitMQ).URL, unique("orders")
	bus, topic, config := open(t, url), core.Topic(name), durablePubSub(url, "old")
	config.Exchange.Type = "topic"
	config.QueueBind.GenerateRoutingKey = func(string) string { return "#" }
	pair{
		bus: bus, to: topic, sub: join(t, bus, topic.Group("new")),
		topic: name, pub: closing(amqp.NewPublisher(config, quiet))(t), msgs: listen(t, closing(amqp.NewSubscriber(config, quiet))(t), name),
	}.exchange(t)
}

func TestRabbitMQInteropOnWatermillsQueue(t *testing.T) {
	url, name := broker(t, brokers.RabbitMQ).URL, unique("jobs")
	bus, queue, config := open(t, url), core.AttachQueue(name), amqp.NewDurableQueueConfig(url)
	old := closing(amqp.NewSubscriber(config, quiet))(t)
	require.NoError(t, old.SubscribeInitialize(name))

	require.NoError(t, closing(amqp.NewPublisher(config, quiet))(t).Publish(name, watermillMessage("from-watermill")))
	s := join(t, bus, queue)
	ferryReads(t, s, "from-watermill").Ack()
	require.NoError(t, s.Close(t.Context()))

	require.NoError(t, bus.Publish(t.Context(), queue, ferryMessage("from-ferry")))
	watermillReads(t, listen(t, old, name), "from-ferry")
}
