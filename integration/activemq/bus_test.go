package activemq_test

import (
	"context"
	"testing"

	"github.com/ferry/ferry/core"
)

func openBus(t *testing.T, url string, opts ...core.Option) *core.Bus {
	t.Helper()
	bus, err := core.Open(testContext(t), url, opts...)
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		must(t, bus.Close(ctx))
	})
	return bus
}

func subscribe(t *testing.T, bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Subscription {
	t.Helper()
	sub, err := bus.Subscribe(testContext(t), from, opts...)
	must(t, err)
	return sub
}

// take receives and acks one message.
func take(t *testing.T, sub *core.Subscription) *core.Message {
	t.Helper()
	d, err := sub.Receive(testContext(t))
	must(t, err)
	d.Ack()
	return d.Message
}

func expectBody(t *testing.T, sub *core.Subscription, want string) {
	t.Helper()
	if got := string(take(t, sub).Body); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func roundTrip(t *testing.T, bus *core.Bus, queue core.Queue) {
	t.Helper()
	sub := subscribe(t, bus, queue)
	must(t, bus.Publish(testContext(t), queue, &core.Message{Key: "k", Body: []byte("hello")}))
	expectBody(t, sub, "hello")
	must(t, sub.Close(testContext(t)))
}
