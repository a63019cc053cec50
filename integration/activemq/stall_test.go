package activemq_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/integration/brokers"
)

// Rule 26. A call that gives up must also leave the shared connections fit for the others.
func TestEveryCallObeysItsContextOnAStalledSocket(t *testing.T) {
	t.Parallel()
	proxy := brokers.NewProxy()
	t.Cleanup(proxy.Close)
	host, err := proxy.Forward("127.0.0.1:0", backend.Broker(t).Addr(brokers.Plain))
	must(t, err)
	d := openDriver(t, "activemq://"+host+"?idle_timeout=10m&namespace="+unique("stall"))
	src, quiet := queueSource("q"), queueSource("quiet")
	bystander := join(t, d, quiet, sharedOnly, 1)
	large := numbered(30, driver.AnyShard)
	for _, r := range large {
		r.Body = make([]byte, driver.DefaultMaxBody)
	}
	calls := map[string]func(context.Context) error{
		"Ping": d.Ping,
		"Declare": func(ctx context.Context) error {
			_, err := d.Declare(ctx, topicSource("t", "g"), twoShards)
			return err
		},
		"Send":          func(ctx context.Context) error { return d.Send(ctx, src.Destination, sharedOnly, large) },
		"AppendCatalog": func(ctx context.Context) error { return d.AppendCatalog(ctx, []byte("x")) },
		"ReadCatalog":   func(ctx context.Context) error { _, err := d.ReadCatalog(ctx, -1); return err },
		"Inspect":       func(ctx context.Context) error { _, err := d.Inspect(ctx, src, sharedOnly); return err },
		"Purge":         func(ctx context.Context) error { return d.Purge(ctx, src, sharedOnly) },
		"Peek": func(ctx context.Context) error {
			return d.Peek(ctx, src, sharedOnly, func(*driver.Record) bool { return false })
		},
	}
	callAll := func() {
		t.Helper()
		for name, call := range calls {
			if err := call(testContext(t)); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
	}
	callAll()

	proxy.Stall()
	stalled := map[string]func(context.Context) error{"Consume": func(ctx context.Context) error {
		return d.Consume(ctx, driver.Membership{Source: quiet, Spec: sharedOnly, Window: 1}, &member{})
	}}
	maps.Copy(stalled, calls)
	for name, call := range stalled {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v, want the context's error", name, err)
		}
		cancel()
	}
	proxy.Restore()

	callAll()
	must(t, d.Send(testContext(t), quiet.Destination, sharedOnly, numbered(1, driver.AnyShard)))
	fetch(t, <-bystander.claims, 1)
	bystander.leave(t)
}
