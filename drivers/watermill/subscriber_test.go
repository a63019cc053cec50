package watermill_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

func TestNackRedeliversForEver(t *testing.T) {
	for name, config := range map[string]bridge.SubscriberConfig{"group": billing, "live": {}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r rig) {
				_, msgs := r.subscribe(config)
				r.publish(&core.Message{ID: "a", Body: []byte("body")})
				const nacks = 30
				start := time.Now()
				for range nacks {
					msg := r.expect(msgs, "a")
					if string(msg.Payload) != "body" || len(msg.Metadata) > 0 {
						r.Fatalf("a redelivery has its handler's changes: %+v", msg)
					}
					msg.Payload[0], msg.Metadata["seen"] = 'B', "yes"
					msg.Nack()
				}
				r.expect(msgs, "a").Ack()
				if time.Since(start) < nacks*50*time.Millisecond {
					r.Error("redelivery is a hot loop")
				}
				r.expectNothing(msgs)
			})
		})
	}
}

func TestRedeliveryOptionDeadLetters(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(bridge.SubscriberConfig{ConsumerGroup: "billing", Options: []core.SubscribeOption{core.Redelivery(core.Backoff{Attempts: 2})}})
		r.publish(&core.Message{ID: "a"})
		r.expect(msgs, "a").Nack()
		r.expect(msgs, "a").Nack()
		if dead, _ := core.DeadLetterOf(r.receive(r.source(core.DeadLetters(orders.Group("billing"))))); dead.Attempts != 2 {
			r.Errorf("got %+v", dead)
		}
	})
}

func TestOneMessageAtATimeByDefault(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		r.publish(&core.Message{}, &core.Message{})
		first := <-msgs
		r.expectNothing(msgs)
		first.Ack()
		<-msgs
	})
}

func TestConcurrencyKeepsEachKeysOrder(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(bridge.SubscriberConfig{ConsumerGroup: "billing", Concurrency: 8})
		r.publish(&core.Message{ID: "a1", Key: "a"}, &core.Message{ID: "a2", Key: "a"})
		first := r.expect(msgs, "a1")
		r.publish(&core.Message{ID: "b1", Key: "b"})
		r.expect(msgs, "b1")
		first.Nack()
		r.expect(msgs, "a1").Ack()
		r.expect(msgs, "a2")
	})
}

func TestCloseKeepsAcksAndGivesBackTheRest(t *testing.T) {
	run(t, func(r rig) {
		config := bridge.SubscriberConfig{ConsumerGroup: "billing", Concurrency: 2, Options: []core.SubscribeOption{core.Redelivery(core.Backoff{Attempts: 1})}}
		for range 20 { // An ack races with Close.
			sub, msgs := r.subscribe(config)
			r.publish(&core.Message{ID: "held"})
			held := r.expect(msgs, "held")
			r.publish(&core.Message{ID: "acked"})
			r.expect(msgs, "acked").Ack()
			r.must(sub.Close())
			if _, open := <-msgs; open || held.Context().Err() == nil || held.Ack() {
				r.Fatal("Close left the channel open, or its handler unaware")
			}
			if _, err := sub.Subscribe(r.Context(), "orders"); !errors.Is(err, core.ErrClosed) {
				r.Fatalf("Subscribe after Close: %v", err)
			}

			sub, msgs = r.subscribe(config)
			r.expect(msgs, "held").Ack()
			r.expectNothing(msgs)
			r.must(sub.Close())
		}
	})
}

func TestLostClaimCancelsTheHandler(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		r.publish(&core.Message{ID: "a"})
		msg := r.expect(msgs, "a")
		r.bus.Disconnect()
		<-msg.Context().Done()
		r.bus.Reconnect()
		r.expectNothing(msgs)
		msg.Nack()
		r.expect(msgs, "a").Ack()
		r.expectNothing(msgs)
	})
}

func TestClosingTheBusClosesTheChannel(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		r.must(r.bus.Close(r.Context()))
		if msg, open := <-msgs; open {
			r.Errorf("got %+v", msg)
		}
	})
}

func TestSubscribeInitializeHonoursTheStart(t *testing.T) {
	run(t, func(r rig) {
		r.publish(&core.Message{ID: "old"})
		sub := r.subscriber(bridge.SubscriberConfig{ConsumerGroup: "billing", Options: []core.SubscribeOption{core.StartAt(core.Earliest())}})
		r.must(sub.SubscribeInitialize("orders"))
		_, msgs := r.subscribe(billing)
		r.expect(msgs, "old")
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	run(t, func(r rig) {
		for name, config := range map[string]bridge.SubscriberConfig{
			"group and source": {ConsumerGroup: "billing", Source: func(topic string) core.Source { return core.Queue(topic) }},
			"concurrency":      {Concurrency: -1},
		} {
			if _, err := bridge.NewSubscriber(r.bus, config); !errors.Is(err, core.ErrInvalid) {
				r.Errorf("%s: %v", name, err)
			}
		}
		if _, err := r.subscriber(billing).Subscribe(r.Context(), "eu/orders"); !errors.Is(err, core.ErrInvalid) {
			r.Errorf("a bad topic: %v", err)
		}
	})
}
