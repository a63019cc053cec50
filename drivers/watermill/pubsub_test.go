package watermill_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/ferry/ferry/core"
	bridge "github.com/ferry/ferry/drivers/watermill"
	"github.com/ferry/ferry/middleware/dedup"
)

func (r rig) goChannel() *gochannel.GoChannel {
	pubSub := gochannel.NewGoChannel(gochannel.Config{}, nil)
	r.Cleanup(func() { r.must(pubSub.Close()) })
	return pubSub
}

func (r rig) consume(pubSub *gochannel.GoChannel, topic, name string, h core.Handler) {
	done, err := bridge.Consume(r.Context(), pubSub, topic, name, h)
	r.must(err)
	r.Cleanup(func() { <-done })
}

func TestFerryCodeOnAWatermillPubSub(t *testing.T) {
	run(t, func(r rig) {
		pubSub, got := r.goChannel(), make(chan *core.Message)
		outcomes := make(chan func() error, 3)
		outcomes <- func() error { return errBroken }
		outcomes <- func() error { panic("second") }
		outcomes <- func() error { return nil }
		r.consume(pubSub, "eu/orders", "billing", func(_ context.Context, m *core.Message) error {
			got <- m.Clone()
			m.Body[0] = 'B'
			return (<-outcomes)()
		})

		want := &core.Message{
			ID: "id", Key: "key", Subject: "subject", CorrelationID: "correlation", ReplyTo: "back",
			Headers: map[string]string{"region": "eu"}, Body: []byte("body"), Time: time.UnixMilli(5), Attempt: 1,
		}
		sent := want.Clone()
		r.must(bridge.PublishTo(pubSub).Publish(r.Context(), core.Topic("eu/orders"), sent))
		sent.Body[0] = 'X'
		for range 3 {
			if m := <-got; !reflect.DeepEqual(m, want) {
				r.Errorf("got %+v", m)
			}
		}
		select {
		case m := <-got:
			r.Errorf("an acked message came again: %+v", m)
		case <-time.After(time.Minute):
		}
	})
}

func TestDedupTellsConsumersApart(t *testing.T) {
	run(t, func(r rig) {
		pubSub, handled := r.goChannel(), make(chan string, 4)
		h := dedup.New(dedup.NewMemoryStore())(func(ctx context.Context, _ *core.Message) error {
			handled <- core.NameOf(core.SourceFrom(ctx))
			return nil
		})
		r.consume(pubSub, "orders", "billing", h)
		r.consume(pubSub, "orders", "mail", h)
		r.must(bridge.PublishTo(pubSub).Publish(r.Context(), orders, &core.Message{ID: "a"}, &core.Message{ID: "a"}))
		time.Sleep(time.Minute)
		got := []string{<-handled, <-handled}
		if slices.Sort(got); !slices.Equal(got, []string{"topic:orders:billing", "topic:orders:mail"}) || len(handled) > 0 {
			r.Errorf("got %q, and %d more", got, len(handled))
		}
	})
}

func TestPermanentErrorsCanGoToAPoisonQueue(t *testing.T) {
	run(t, func(r rig) {
		pubSub := r.goChannel()
		poisoned, err := pubSub.Subscribe(r.Context(), "poison")
		r.must(err)
		poison, err := middleware.PoisonQueueWithFilter(pubSub, "poison", core.IsPermanent)
		r.must(err)
		r.consume(pubSub, "orders", "billing", bridge.Middleware(poison)(core.Typed(func(context.Context, int, *core.Message) error { return nil })))
		r.must(bridge.PublishTo(pubSub).Publish(r.Context(), orders, &core.Message{ID: "a", Body: []byte("not JSON")}))
		r.expect(poisoned, "a").Ack()
	})
}

func TestConsumeWaitsForItsHandlers(t *testing.T) {
	run(t, func(r rig) {
		pubSub, release := r.goChannel(), make(chan struct{})
		done, err := bridge.Consume(r.Context(), pubSub, "orders", "billing", func(context.Context, *core.Message) error {
			<-release
			return nil
		})
		r.must(err)
		r.must(bridge.PublishTo(pubSub).Publish(r.Context(), orders, &core.Message{}))
		synctest.Wait()
		r.must(pubSub.Close())
		select {
		case <-done:
			r.Error("done closed while a handler ran")
		case <-time.After(time.Minute):
		}
		close(release)
		<-done
	})
}

func TestPublishToRefusesWhatOnlyABusCanDo(t *testing.T) {
	run(t, func(r rig) {
		pubSub := r.goChannel()
		msgs, err := pubSub.Subscribe(r.Context(), "orders")
		r.must(err)
		for bad, to := range map[*core.Message]core.Destination{
			{DeliverAt: time.Now()}: orders,
			{ExpiresAt: time.Now()}: orders,
			{Priority: core.High}:   core.Queue("orders"),
			{ID: "reply"}:           core.ReplyTo("orders"),
			{ID: "dead"}:            core.DeadLetters(core.Queue("orders")),
		} {
			if err := bridge.PublishTo(pubSub).Publish(r.Context(), to, &core.Message{}, bad); !errors.Is(err, errors.ErrUnsupported) {
				r.Errorf("%+v to %v: %v", bad, to, err)
			}
		}
		r.expectNothing(msgs)
	})
}
