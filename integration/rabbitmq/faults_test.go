package rabbitmq_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

func TestMemoryAlarm(t *testing.T) {
	r := newRig(t)
	bus, leaver, queue := r.open(), r.open(), core.Queue(r.name("jobs"))
	msgs, ids := numbered(50, func(i int) string { return []string{"", "a", "b"}[i%3] })
	r.must(bus.Publish(r.ctx, queue, msgs...))
	r.must(leaver.Declare(r.ctx, queue))
	r.must(r.subscribe(bus, queue).Close(r.ctx))
	r.must(r.broker.RaiseMemoryAlarm(r.ctx))
	defer func() { r.must(r.broker.ClearMemoryAlarm(context.Background())) }()

	other := core.Queue(r.name("other"))
	briefly := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		return call(ctx)
	}
	// The backlog can be drained, and a member can come and go.
	sub := r.subscribe(bus, queue)
	r.wantIDs(sub, ids...)
	r.must(sub.Close(r.ctx))
	r.wantBacklog(bus, queue, 0)

	big := make([]*core.Message, 20)
	for i := range big {
		big[i] = &core.Message{Body: make([]byte, core.DefaultMaxBody)}
	}
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { return leaver.Publish(ctx, queue, big...) },
		func(ctx context.Context) error { return bus.Declare(ctx, other) },
	} {
		if err := briefly(call); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("under the alarm: %v", err)
		}
	}
	r.eventually("Health names the alarm", func() bool {
		err := leaver.Health(r.ctx)
		return err != nil && strings.Contains(err.Error(), "memory")
	})
	_ = briefly(leaver.Close) // It must return, with or without unsent messages to report.

	r.must(r.broker.ClearMemoryAlarm(r.ctx))
	r.roundTrip(bus, other)
	r.must(bus.Health(r.ctx))
}

func TestConsumerTimeoutLosesOnlyTheClaim(t *testing.T) {
	r := newRig(t)
	r.must(setShortTimeout(r.ctx, r.broker, true))
	defer func() { r.must(setShortTimeout(context.Background(), r.broker, false)) }()
	bus, queue := r.open("shards=1"), core.Queue(r.name("jobs"))
	sub := r.subscribe(bus, queue)
	r.must(bus.Publish(r.ctx, queue, &core.Message{ID: "slow", Key: "k"}, &core.Message{ID: "next", Key: "k"}))

	slow := r.receive(sub)
	select {
	case <-slow.Context().Done():
	case <-r.ctx.Done():
		t.Fatal("the claim was never lost")
	}
	r.must(sub.Health())
	slow.Ack() // Too late: it must not settle anything on the new channel.
	for _, want := range []string{"slow", "next"} {
		d := r.receive(sub)
		if d.ID != want {
			t.Fatalf("received %q (its context: %v), want %q", d.ID, d.Context().Err(), want)
		}
		d.Ack()
	}
}

func TestALiveSubscriberThatFallsBehindIsToldAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	bus, topic := r.open(), core.Topic(r.name("ticks"))
	// A policy's lower limit wins, and saves sending 100,000 messages.
	r.ctl("set_policy", "short-live", `^ferry\.live\.`, `{"max-length": 5}`)
	defer r.ctl("clear_policy", "short-live")
	var told atomic.Bool
	sub := r.subscribe(bus, topic.Live(), core.Prefetch(4), core.OnGap(func(error) { told.Store(true) }))
	msgs, ids := numbered(100, func(int) string { return "" })
	r.must(bus.Publish(r.ctx, topic, msgs...))
	r.eventually("the gap is reported", told.Load)
	for d := r.receive(sub); d.ID != ids[len(ids)-1]; d = r.receive(sub) {
		d.Ack()
	}

	member := r.subscribe(bus, topic.Group("g"))
	r.must(errors.Join(sub.Close(r.ctx), member.Close(r.ctx), r.subscribe(bus, core.Inbox()).Close(r.ctx)))
	r.eventually("no private queue is left", func() bool { return !strings.Contains(r.ctl("list_queues", "exclusive"), "true") })
}
