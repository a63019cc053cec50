package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

var faultCases = []Case{
	newCase("faults/stalled-socket", stalledSocket, 1, 26, 28).alone().needs(NeedsProxy),
	newCase("faults/outage", outage, 1, 24, 27).alone().needs(NeedsProxy),
	newCase("faults/repeated-cuts", repeatedCuts, 1, 6, 9, 27).alone().needs(NeedsProxy),
	newCase("faults/old-ack-is-not-sent", oldAckIsNotSent, 6, 14, 27).alone().needs(NeedsProxy),
	newCase("faults/dead-member-hands-over", deadMemberHandsOver, 6, 8).alone().needs(NeedsProxy),
	newCase("faults/broker-restart", brokerRestart, 1, 6, 7, 9, 11, 18, 24, 27).alone().needs(NeedsRestart),
}

func stalledSocket(t *T) {
	const limit = time.Second
	bus := t.openProxied()
	sub := t.subscribe(bus, billing)
	t.publish(bus, jobs, msg("first"))
	t.proxy().Stall()

	large := &core.Message{Body: noise(core.DefaultMaxBody)}
	calls := []struct {
		name string
		call func(context.Context) error
	}{
		{"Publish", func(ctx context.Context) error { return bus.Publish(ctx, jobs, msg("small")) }},
		{"a large Publish", func(ctx context.Context) error {
			return bus.Publish(ctx, jobs, large, large, large, large, large, large, large, large)
		}},
		{"a first Publish", func(ctx context.Context) error { return bus.Publish(ctx, core.Queue("new"), msg("m")) }},
		{"Declare", func(ctx context.Context) error { return bus.Declare(ctx, shipping) }},
		{"Subscribe", func(ctx context.Context) error { _, err := bus.Subscribe(ctx, orders.Live()); return err }},
		{"Receive", func(ctx context.Context) error { _, err := sub.Receive(ctx); return err }},
		{"Peek", func(ctx context.Context) error { _, err := bus.Peek(ctx, jobs, 1); return err }},
		{"Health", bus.Health},
		{"Open", func(ctx context.Context) error { return t.openError(ctx, t.scratch(t.proxy().URL)) }},
	}
	t.together(len(calls), func(i int) {
		t.check(t.promptly(calls[i].name, limit, calls[i].call) != nil, "%s succeeded on a stalled socket", calls[i].name)
	})
	_ = t.promptly("Close", limit, bus.Close) // It need not succeed.
	t.proxy().Cut()
}

func outage(t *T) {
	bus := t.openProxied()
	durable, live := t.watch(bus, billing, nil), t.watch(bus, orders.Live(), nil)
	client := t.echoService(bus)
	s := t.stream(bus, orders, mixed()...)
	s.advance()
	t.Must(bus.Health(t.ctx))
	t.Must(durable.router.Health())

	t.proxy().Cut()
	t.check(bus.Health(t.within(time.Second)) != nil, "the bus is healthy with no connection")
	t.pause(3 * time.Second)
	t.await("the router to report the outage", func() bool { return durable.router.Health() != nil })
	t.proxy().Restore()

	s.advance()
	durable.await(s.stop()...)
	durable.ordered()
	t.awaitLive(bus, live)
	t.awaitEcho(client)
	t.await("good health", func() bool { return bus.Health(t.ctx) == nil && durable.router.Health() == nil })
}

func repeatedCuts(t *T) {
	bus := t.openProxied("shards=1")
	var watchers []*watcher
	for i := range 10 {
		watchers = append(watchers, t.watch(bus, orders.Group(fmt.Sprint("g", i)), stumble, quickly))
	}
	s := t.stream(bus, orders, "k", "k", "k", "k", "k", "k", "k", "k", "k", "other")
	for range 5 {
		s.advance()
		t.pause(100 * time.Millisecond)
		t.proxy().Cut()
		t.proxy().Restore()
	}
	s.advance()
	confirmed := s.stop()
	for _, w := range watchers {
		w.await(confirmed...)
		w.ordered()
	}
}

// A delivery tag means another message on a new connection.
func oldAckIsNotSent(t *T) {
	bus := t.openProxied("shards=1")
	sub := t.subscribe(bus, jobs)
	t.publish(bus, jobs, keyed("k", "m"))
	old := t.receive(sub)
	t.proxy().Cut()
	t.await("the delivery's context to end", func() bool { return old.Context().Err() != nil })
	t.proxy().Restore()

	equal(t, "delivered on the new connection", t.receive(sub).ID, "m")
	old.Ack()
	t.Must(sub.Close(t.ctx))
	t.watch(bus, jobs, nil).await("m")
}

func deadMemberHandsOver(t *T) {
	doomed, msgs := t.openProxied(), series("m", 5, mixed()...)
	sub := t.subscribe(doomed, jobs)
	t.publish(doomed, jobs, msgs...)
	for range msgs {
		t.receive(sub)
	}
	t.proxy().Cut()
	_ = doomed.Close(t.within(100 * time.Millisecond)) // It cannot say goodbye.
	t.proxy().Restore()
	t.watch(t.Open(), jobs, nil).await(idsOf(msgs)...)
}

// A restart is slow, so this one case checks all that must survive it.
func brokerRestart(t *T) {
	const waits = core.Queue("waits")
	bus := t.Open()
	t.declare(bus, shipping)
	durable, live := t.watch(bus, billing, nil), t.watch(bus, orders.Live(), nil)
	client := t.echoService(bus)

	waiting := t.watch(bus, waits, func(context.Context, *core.Message) error { return core.RetryAfter(2*time.Second, errHandler) })
	t.publish(bus, waits, msg("retry"))
	t.await("a retry to be stored", func() bool { return waiting.stats().Retried > 0 })
	waiting.stop()
	timer := delayed(keyed("k", "timer"), 2*time.Second)
	t.publish(bus, waits, timer)

	s := t.stream(bus, orders, mixed()...)
	s.advance()
	t.Must(t.suite.Restart(t.ctx))
	s.advance()
	confirmed := s.stop()

	for _, w := range []*watcher{durable, t.watch(bus, shipping, nil)} {
		w.await(confirmed...)
		w.ordered()
	}
	after := t.watch(bus, waits, nil)
	after.lateness(timer)
	// A broker that lost the last acks also repeats the original.
	t.await("the retry with its count of attempts", func() bool {
		return slices.ContainsFunc(after.of("retry"), func(c call) bool { return c.Attempt > 1 })
	})
	t.awaitLive(bus, live)
	t.awaitEcho(client)
}
