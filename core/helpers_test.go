package core_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

// The contract is tested by package conformance. The tests here cover what needs
// a fake clock, or a broker that misbehaves on cue.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	jobs   = core.Queue("jobs")
	events = core.Topic("events")
)

var quiet = core.WithLogger(slog.New(slog.DiscardHandler))

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, url string, opts ...core.Option) *core.Bus {
	t.Helper()
	bus, err := core.Open(t.Context(), url, append(opts, quiet)...)
	must(t, err)
	t.Cleanup(func() { must(t, bus.Close(context.Background())) })
	return bus
}

func subscribe(t *testing.T, bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Subscription {
	t.Helper()
	sub, err := bus.Subscribe(t.Context(), from, opts...)
	must(t, err)
	return sub
}

func receive(t *testing.T, sub *core.Subscription) *core.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*core.MaxDelay)
	defer cancel()
	d, err := sub.Receive(ctx)
	must(t, err)
	return d
}

// idsWithin acks what arrives until nothing has for a while, and returns the IDs.
func idsWithin(t *testing.T, sub *core.Subscription, silence time.Duration) (ids []string) {
	for {
		ctx, cancel := context.WithTimeout(t.Context(), silence)
		d, err := sub.Receive(ctx)
		if cancel(); err != nil {
			return ids
		}
		ids = append(ids, d.ID)
		d.Ack()
	}
}

type sendFunc func(context.Context, driver.Destination, driver.Spec, []*driver.Record) error

type sendHook struct {
	driver.Driver
	send sendFunc
}

func (h sendHook) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	return h.send(ctx, to, spec, records)
}

// onSend has every Send go through hook, which stores what it passes to store.
func onSend(hook func(ctx context.Context, to driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error) core.Option {
	return core.WithDriverWrapper(func(d driver.Driver) driver.Driver {
		return sendHook{d, func(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
			return hook(ctx, to, records, func(some []*driver.Record) error { return d.Send(ctx, to, spec, some) })
		}}
	})
}
