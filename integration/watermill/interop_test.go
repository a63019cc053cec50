package watermill_test

import (
	"context"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/core"
)

const patience = time.Minute

// metadata has names that mean something to a broker's driver.
var metadata = map[string]string{
	"correlation_id": "checkout-7", "name": "main.OrderPaid", "content-type": "application/json", "empty": "", "größe": "\x00\xff",
}

const body = "\x00{raw}\xff"

func watermillMessage(id string) *message.Message {
	msg := message.NewMessage(id, []byte(body))
	maps.Copy(msg.Metadata, metadata)
	return msg
}

func ferryMessage(id string) *core.Message {
	return &core.Message{ID: id, Key: "key", Headers: metadata, Body: []byte(body)}
}

func join(t *testing.T, bus *core.Bus, from core.Source) *core.Subscription {
	s, err := bus.Subscribe(t.Context(), from, core.Redelivery(core.Backoff{Initial: 10 * time.Millisecond}))
	require.NoError(t, err)
	return s
}

func listen(t *testing.T, sub message.Subscriber, topic string) <-chan *message.Message {
	msgs, err := sub.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	return msgs
}

// ferryReads returns the next delivery unsettled, having checked all of it.
func ferryReads(t *testing.T, s *core.Subscription, id string) *core.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	d, err := s.Receive(ctx)
	require.NoError(t, err)
	assert.Equal(t, id, d.ID)
	assert.Equal(t, metadata, d.Headers)
	assert.Equal(t, body, string(d.Body))
	return d
}

// watermillReads acks the next message, having checked all of it but Ferry's own fields.
func watermillReads(t *testing.T, msgs <-chan *message.Message, id string) *message.Message {
	t.Helper()
	select {
	case msg := <-msgs:
		require.NotNil(t, msg)
		got := maps.Clone(map[string]string(msg.Metadata))
		maps.DeleteFunc(got, func(name, _ string) bool { return strings.HasPrefix(name, "ferry-") })
		assert.Equal(t, id, msg.UUID)
		assert.Equal(t, metadata, got)
		assert.Equal(t, body, string(msg.Payload))
		msg.Ack()
		return msg
	case <-time.After(patience):
		require.FailNow(t, "Watermill did not get message "+id)
		return nil
	}
}

// A pair is a service on Watermill's own Pub/Sub and one on Ferry, which both
// publish to one topic, and both get all of it.
type pair struct {
	topic string
	pub   message.Publisher
	msgs  <-chan *message.Message

	bus *core.Bus
	to  core.Destination
	sub *core.Subscription
}

func (p pair) exchange(t *testing.T) {
	require.NoError(t, p.pub.Publish(p.topic, watermillMessage("from-watermill")))
	watermillReads(t, p.msgs, "from-watermill")
	ferryReads(t, p.sub, "from-watermill").Fail(assert.AnError)
	ferryReads(t, p.sub, "from-watermill").Ack()

	require.NoError(t, p.bus.Publish(t.Context(), p.to, ferryMessage("from-ferry")))
	ferryReads(t, p.sub, "from-ferry").Ack()
	read := watermillReads(t, p.msgs, "from-ferry")

	// Copying metadata must not copy the ID, or dedup would drop the new message.
	derived := message.NewMessage("derived", read.Payload)
	derived.Metadata = read.Metadata
	require.NoError(t, p.pub.Publish(p.topic, derived))
	ferryReads(t, p.sub, "derived").Ack()
	watermillReads(t, p.msgs, "derived")
}
