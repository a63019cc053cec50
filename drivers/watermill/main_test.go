package watermill_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/ferrytest"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const orders = core.Topic("orders")

// rig is a bus under a clock that moves only when all else waits.
type rig struct {
	*testing.T
	bus *ferrytest.Bus
}

func run(t *testing.T, test func(rig)) {
	synctest.Test(t, func(t *testing.T) { test(rig{t, ferrytest.New(t)}) })
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) publisher(config bridge.PublisherConfig) *bridge.Publisher {
	r.Helper()
	pub, err := bridge.NewPublisher(r.bus, config)
	r.must(err)
	return pub
}

func (r rig) subscriber(config bridge.SubscriberConfig) *bridge.Subscriber {
	r.Helper()
	sub, err := bridge.NewSubscriber(r.bus, config)
	r.must(err)
	r.Cleanup(func() { r.must(sub.Close()) })
	return sub
}

// subscribe reads the topic of orders.
func (r rig) subscribe(config bridge.SubscriberConfig) (*bridge.Subscriber, <-chan *message.Message) {
	r.Helper()
	sub := r.subscriber(config)
	msgs, err := sub.Subscribe(r.Context(), "orders")
	r.must(err)
	return sub, msgs
}

func (r rig) publish(msgs ...*core.Message) {
	r.Helper()
	r.must(r.bus.Publish(r.Context(), orders, msgs...))
}

func (r rig) source(from core.Source) *core.Subscription {
	r.Helper()
	s, err := r.bus.Subscribe(r.Context(), from)
	r.must(err)
	return s
}

func (r rig) receive(s *core.Subscription) *core.Message {
	r.Helper()
	d, err := s.Receive(r.Context())
	r.must(err)
	d.Ack()
	return d.Message
}

func (r rig) expect(msgs <-chan *message.Message, id string) *message.Message {
	r.Helper()
	msg := <-msgs
	if msg == nil || msg.UUID != id {
		r.Fatalf("got %+v, want message %s", msg, id)
	}
	return msg
}

func (r rig) expectNothing(msgs <-chan *message.Message) {
	r.Helper()
	select {
	case msg := <-msgs:
		r.Fatalf("got %+v, want nothing", msg)
	case <-time.After(time.Minute):
	}
}

var billing = bridge.SubscriberConfig{ConsumerGroup: "billing"}
