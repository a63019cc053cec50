package ferrytest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/ferrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	jobs   = core.Queue("jobs")
	events = core.Topic("events")
)

func Example() {
	ctx := context.Background()
	bus, err := ferrytest.Open(ctx) // In a test: ferrytest.New(t)
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)
	var handled atomic.Int32
	router := core.NewRouter(bus)
	router.Handle(jobs, func(context.Context, *core.Message) error {
		handled.Add(1)
		return nil
	})

	bus.DuplicateNextPublish(jobs)
	if err := errors.Join(router.Start(ctx), bus.Publish(ctx, jobs, &core.Message{}), bus.WaitIdle(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("handled", handled.Load(), "times")
	// Output: handled 2 times
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// count routes the sources to h, and counts its calls.
func count(t *testing.T, bus *ferrytest.Bus, h core.Handler, sources ...core.Source) *atomic.Int32 {
	var calls atomic.Int32
	router := core.NewRouter(bus)
	for _, from := range sources {
		router.Handle(from, func(ctx context.Context, m *core.Message) error {
			defer calls.Add(1)
			return h(ctx, m)
		})
	}
	must(t, router.Start(t.Context()))
	return &calls
}

func accept(context.Context, *core.Message) error { return nil }

func expectAtIdle(t *testing.T, bus *ferrytest.Bus, calls *atomic.Int32, want int32) {
	t.Helper()
	must(t, bus.WaitIdle(t.Context()))
	if got := calls.Load(); got != want {
		t.Fatalf("%d calls when idle, want %d", got, want)
	}
}

func TestADayOfDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t)
		calls := count(t, bus, accept, jobs, events.Group("g"), events.Live())
		tomorrow := &core.Message{DeliverAt: time.Now().Add(24 * time.Hour)}
		must(t, bus.Publish(t.Context(), jobs, tomorrow))
		must(t, bus.Publish(t.Context(), events, tomorrow))
		time.Sleep(24*time.Hour - time.Second)
		expectAtIdle(t, bus, calls, 0)
		time.Sleep(time.Until(tomorrow.DeliverAt))
		expectAtIdle(t, bus, calls, 3)
	})
}

func TestIdleWaitsOutRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t)
		calls := count(t, bus, func(context.Context, *core.Message) error { return errors.New("no") }, jobs)
		dead := count(t, bus, accept, core.DeadLetters(jobs))
		must(t, bus.Publish(t.Context(), jobs, &core.Message{}, &core.Message{Key: "k"}))
		expectAtIdle(t, bus, calls, 20)
		expectAtIdle(t, bus, dead, 2)
	})
}

func TestIdleFollowsAChainOfHandlers(t *testing.T) {
	bus := ferrytest.New(t)
	count(t, bus, func(ctx context.Context, m *core.Message) error { return bus.PublishOneWay(ctx, events, m) }, jobs)
	calls := count(t, bus, accept, events.Group("g"), events.Live())
	for round := range int32(100) {
		must(t, bus.PublishOneWay(t.Context(), jobs, &core.Message{}))
		expectAtIdle(t, bus, calls, 2*(round+1))
	}
}

func TestIdleSaysWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t)
		_, err := bus.Subscribe(t.Context(), jobs)
		must(t, errors.Join(err, bus.Publish(t.Context(), jobs, &core.Message{})))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := bus.WaitIdle(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "queue:jobs has 1 messages left") {
			t.Errorf("got %v", err)
		}
	})
}

func TestFailNextPublish(t *testing.T) {
	bus := ferrytest.New(t)
	calls := count(t, bus, accept, jobs)
	full := errors.New("disk full")
	bus.FailNextPublish(jobs, full)
	must(t, bus.Publish(t.Context(), events, &core.Message{}))
	if err := bus.Publish(t.Context(), jobs, &core.Message{}); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
	expectAtIdle(t, bus, calls, 1)
}

func TestDisconnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t)
		sub, err := bus.Subscribe(t.Context(), jobs)
		must(t, errors.Join(err, bus.Publish(t.Context(), jobs, &core.Message{ID: "held"})))
		held, err := sub.Receive(t.Context())
		must(t, err)

		bus.Disconnect()
		if held.Context().Err() == nil || bus.Health(t.Context()) == nil {
			t.Error("the delivery or the bus did not notice")
		}
		receipt, err := bus.PublishAsync(t.Context(), events, &core.Message{})
		must(t, err)
		time.Sleep(10 * time.Second)
		bus.Reconnect()
		must(t, receipt.Wait(t.Context()))
		again, err := sub.Receive(t.Context())
		must(t, err)
		if again.Ack(); again.ID != "held" {
			t.Errorf("got %q", again.ID)
		}
		must(t, bus.WaitIdle(t.Context()))
	})
}
