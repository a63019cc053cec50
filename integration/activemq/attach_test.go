package activemq_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// Rule 31, with names that Ferry could not create.
func TestAttachQueue(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, name := openBus(t, b.URL+"?namespace="+unique("ns")), unique("Légacy/orders: in")
	queue := core.AttachQueue(name)
	for range 2 { // The first attempts must not have created it.
		if _, err := bus.Subscribe(ctx, queue); !errors.Is(err, core.ErrNotFound) {
			t.Fatalf("Subscribe: got %v, want ErrNotFound", err)
		}
		if err := bus.Publish(ctx, queue, &core.Message{}); !errors.Is(err, core.ErrNotFound) {
			t.Fatalf("Publish: got %v, want ErrNotFound", err)
		}
	}

	must(t, sendPlain(ctx, b.Addr(brokers.Plain), name, amqp.NewMessage([]byte("backlog"))))
	sub := subscribe(t, bus, queue)
	expectBody(t, sub, "backlog")
	must(t, bus.Publish(ctx, queue, &core.Message{Key: "k", Body: []byte("keyed")}))
	expectBody(t, sub, "keyed")

	// The owner's consumers still get their share.
	conn, session, err := dialPlain(ctx, b.Addr(brokers.Plain))
	must(t, err)
	defer conn.Close()
	owner, err := session.NewReceiver(ctx, name, nil)
	must(t, err)
	for range 1000 {
		must(t, bus.Publish(ctx, queue, &core.Message{}))
		if owner.Prefetched() != nil {
			return
		}
	}
	t.Error("Ferry took every message of the attached queue")
}

func TestAttachQueueExclusively(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	name := unique("ordered")
	must(t, sendPlain(ctx, b.Addr(brokers.Plain), name))
	bus, queue := openBus(t, b.URL), core.AttachQueue(name+"?consumer.exclusive=true")
	first, second := subscribe(t, bus, queue), subscribe(t, bus, queue)
	for i := range 20 {
		must(t, bus.Publish(ctx, queue, &core.Message{Body: []byte(strconv.Itoa(i))}))
	}
	for i := range 10 {
		expectBody(t, first, strconv.Itoa(i))
	}
	must(t, first.Close(ctx))
	for i := 10; i < 20; i++ {
		expectBody(t, second, strconv.Itoa(i))
	}
}

func TestAttachVirtualTopic(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, name := openBus(t, b.URL), "VirtualTopic."+unique("Legacy.Orders")
	topic := core.AttachTopic(name)
	if err := bus.Declare(ctx, topic.Group("Billing")); !errors.Is(err, core.ErrNotFound) {
		t.Fatalf("got %v, want ErrNotFound", err)
	}
	publish := func(body string) {
		m := amqp.NewMessage([]byte(body))
		m.Header = &amqp.MessageHeader{Durable: true, Priority: 4}
		must(t, sendPlain(ctx, b.Addr(brokers.Plain), "topic://"+name, m))
	}
	must(t, sendPlain(ctx, b.Addr(brokers.Plain), "Consumer.Billing."+name))
	must(t, sendPlain(ctx, b.Addr(brokers.Plain), "Consumer.Theirs."+name))
	publish("backlog")

	existing, fresh, live := subscribe(t, bus, topic.Group("Billing")), subscribe(t, bus, topic.Group("audit")), subscribe(t, bus, topic.Live())
	expectBody(t, existing, "backlog")
	must(t, bus.Publish(ctx, topic, &core.Message{Key: "k", Body: []byte("from Ferry")}))
	for _, sub := range []*core.Subscription{existing, fresh, live} {
		expectBody(t, sub, "from Ferry")
	}
	theirs, err := receivePlain(ctx, b.Addr(brokers.Plain), "Consumer.Theirs."+name, 2)
	if err != nil || string(theirs[1].GetData()) != "from Ferry" {
		t.Errorf("the owner's group got %v, %v", theirs, err)
	}
}

func TestAttachRefusesWhatTheBrokerWouldMisread(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, plain, virtual := openBus(t, b.URL), unique("prices"), "VirtualTopic."+unique("t")
	must(t, sendPlain(ctx, b.Addr(brokers.Plain), "topic://"+plain))
	must(t, sendPlain(ctx, b.Addr(brokers.Plain), "topic://"+virtual))
	for _, c := range []struct {
		src  core.Source
		hint string
	}{
		{core.AttachQueue("orders.>"), "one ActiveMQ destination"},
		{core.AttachQueue("a,b"), "one ActiveMQ destination"},
		{core.AttachQueue("a?consumer.priority=9"), "one ActiveMQ destination"},
		{core.AttachTopic(plain).Group("g"), "VirtualTopic."},
		{core.AttachTopic(virtual).Group("a.b"), "no dot"},
	} {
		if _, err := bus.Subscribe(ctx, c.src); !errors.Is(err, core.ErrInvalid) || !strings.Contains(err.Error(), c.hint) {
			t.Errorf("%s: got %v, want ErrInvalid with %q", core.NameOf(c.src), err, c.hint)
		}
	}
}
