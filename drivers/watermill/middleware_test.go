package watermill_test

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/ferry/ferry/core"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

var errBroken = errors.New("broken")

func TestStockMiddlewareInAFerryRouter(t *testing.T) {
	run(t, func(r rig) {
		poison, err := middleware.PoisonQueue(r.publisher(bridge.PublisherConfig{}), "poison")
		r.must(err)
		poisoned := r.source(core.Topic("poison").Live())
		retry := middleware.Retry{MaxRetries: 2, InitialInterval: time.Second, MaxInterval: time.Second, Multiplier: 1, ResetContextOnRetry: true}

		calls := 0
		router := core.NewRouter(r.bus)
		router.Use(bridge.Middleware(poison, retry.Middleware, middleware.Timeout(time.Minute), middleware.Recoverer))
		router.Handle(orders.Group("billing"), func(ctx context.Context, _ *core.Message) error {
			if calls++; calls == 1 {
				panic("first")
			}
			<-ctx.Done()
			return ctx.Err()
		})
		r.must(router.Start(r.Context()))
		r.publish(&core.Message{ID: "a", Key: "key"})

		got := r.receive(poisoned)
		if got.ID != "a" || got.Key != "key" || got.Headers[middleware.ReasonForPoisonedKey] != context.DeadlineExceeded.Error() || calls != 3 {
			r.Errorf("got %+v after %d calls", got, calls)
		}
		r.must(router.Shutdown(r.Context()))
		if stats := router.Stats(orders.Group("billing")); stats.Acked != 1 || stats.Retried != 0 {
			r.Errorf("got %+v", stats)
		}
	})
}

func TestMiddlewareOnABatchRoute(t *testing.T) {
	run(t, func(r rig) {
		sizes := make(chan int, 2)
		router := core.NewRouter(r.bus)
		router.Use(bridge.Middleware(middleware.Timeout(time.Minute)))
		router.HandleBatch(orders.Group("billing"), func(_ context.Context, msgs []*core.Message) error {
			sizes <- len(msgs)
			return nil
		})
		r.must(router.Start(r.Context()))
		r.publish(&core.Message{}, &core.Message{})
		if size := <-sizes; size != 2 {
			r.Errorf("the batch has %d messages", size)
		}
	})
}

// before is middleware that only looks at the message first.
func before(f func(*message.Message)) message.HandlerMiddleware {
	return func(h message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			f(msg)
			return h(msg)
		}
	}
}

func TestHandlerSeesEveryFieldAndTheMiddlewaresChanges(t *testing.T) {
	sent := &core.Message{
		ID: "id", Key: "key", Subject: "subject", CorrelationID: "correlation", ReplyTo: "back", Headers: map[string]string{"secret": "x"},
		Time: time.UnixMilli(1), DeliverAt: time.UnixMilli(2), ExpiresAt: time.UnixMilli(3), Priority: core.High, Attempt: 4,
	}
	want := sent.Clone()
	want.Body, want.Headers = []byte("plain"), map[string]string{"opened": "yes"}
	h := bridge.Middleware(before(func(msg *message.Message) {
		delete(msg.Metadata, "secret")
		msg.Payload, msg.Metadata["opened"] = []byte("plain"), "yes"
	}))(func(_ context.Context, got *core.Message) error {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
		return core.Permanent(errBroken)
	})
	if err := h(t.Context(), sent); !core.IsPermanent(err) {
		t.Errorf("got %v, want the handler's verdict", err)
	}
}

func TestMiddlewareCannotLoseAMessageQuietly(t *testing.T) {
	for name, mw := range map[string]message.HandlerMiddleware{
		"nack":   before(func(msg *message.Message) { msg.Nack() }),
		"output": func(message.HandlerFunc) message.HandlerFunc { return message.PassthroughHandler },
	} {
		h := bridge.Middleware(mw)(func(context.Context, *core.Message) error { return nil })
		if err := h(t.Context(), &core.Message{}); !core.Retryable(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
