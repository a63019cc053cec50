package conformance

import (
	"context"
	"time"

	"github.com/ferry/ferry/core"
)

var shutdownCases = []Case{
	newCase("shutdown/router-waits-for-handlers", func(t *T) { waitsForHandlers(t, false) }, 15),
	newCase("shutdown/bus-waits-for-handlers", func(t *T) { waitsForHandlers(t, true) }, 15, 28),
	newCase("shutdown/run-stops-intake-and-drains", runStopsIntakeAndDrains, 15),
	newCase("shutdown/deadline-spends-no-attempt", deadlineSpendsNoAttempt, 15, 26),
	newCase("shutdown/under-load-repeats-nothing", underLoadRepeatsNothing, 6, 9, 15),
	newCase("shutdown/unsubscribe-with-a-backlog", unsubscribeWithABacklog, 8, 15),
	newCase("shutdown/pause-and-resume", pauseAndResume, 15),
}

func waitsForHandlers(t *T, wholeBus bool) {
	const results = core.Queue("results")
	bus, g := t.Open(), t.gate()
	w := t.watch(bus, jobs, func(ctx context.Context, m *core.Message) error {
		if err := g.hold(ctx, m); err != nil {
			return err
		}
		return bus.Publish(ctx, results, msg("result"))
	})
	t.publish(bus, jobs, keyed("k", "m"))
	w.awaitCalls("m", 1)
	stop := w.router.Shutdown
	if wholeBus {
		stop = bus.Close
	}
	stopped := t.Go(func() {
		t.Must(stop(t.ctx))
		t.sameIDs("handled when the shutdown returned", w.handled(), []string{"m"})
	})
	t.pause(200 * time.Millisecond) // time to return too soon
	g.open()
	stopped()
	next := t.Open()
	t.holds(next, jobs)
	t.sameIDs("published during the shutdown", idsOf(t.peek(next, results)), []string{"result"})
}

func runStopsIntakeAndDrains(t *T) {
	bus, g, backlog := t.Open(), t.gate(), series("m", 200, "k")
	t.publish(bus, jobs, backlog...)
	w, router := t.newWatcher(bus, jobs), core.NewRouter(bus)
	router.Handle(jobs, w.record(router, func(ctx context.Context, m *core.Message) error {
		time.Sleep(10 * time.Millisecond)
		return g.hold(ctx, m)
	}), core.Prefetch(8))
	running, stop := context.WithCancel(t.ctx)
	returned := t.Go(func() { t.Must(router.Run(running)) })
	w.awaitCalls("m0000", 1)
	stop()
	time.AfterFunc(200*time.Millisecond, g.open)
	returned()

	done := w.handled()
	t.check(len(done) > 0 && len(done) < len(backlog), "Run finished %d of a backlog of %d after its context ended", len(done), len(backlog))
	t.holds(bus, jobs, without(idsOf(backlog), done)...)
}

func deadlineSpendsNoAttempt(t *T) {
	bus := t.Open()
	w := t.watch(bus, jobs, t.gate().hold, tries(1))
	t.publish(bus, jobs, pair()...)
	t.await("both handlers", func() bool { return len(w.running()) == 2 })
	t.is("Shutdown", t.promptly("Shutdown", 100*time.Millisecond, w.router.Shutdown), context.DeadlineExceeded)
	t.await("the handlers to be cancelled", func() bool { return len(w.running()) == 0 })

	next := t.watch(t.Open(), jobs, nil)
	next.exactly("free", "keyed")
	next.attempts("free", 1)
	next.attempts("keyed", 1)
}

func underLoadRepeatsNothing(t *T) {
	// One busy key lets the others of its shard run ahead of it.
	bus, msgs := t.Open(), series("m", 300, append(mixed(), "busy", "busy", "busy")...)
	t.publish(bus, jobs, msgs...)
	w := t.newWatcher(bus, jobs)
	for range 2 {
		before := len(w.handled())
		member := w.join(t.Open(), slow(5*time.Millisecond), core.Concurrency(4), core.Prefetch(32))
		t.await("some work", func() bool { return len(w.handled()) >= min(before+30, len(msgs)) })
		t.Must(member.Shutdown(t.ctx))
		equal(t, "handlers running after Shutdown", len(w.running()), 0)
	}
	w.join(bus, nil)
	w.exactly(idsOf(msgs)...)
	w.serial()
}

func unsubscribeWithABacklog(t *T) {
	bus, msgs := t.Open(), series("m", 500, spread(shards, shards)...)
	t.publish(bus, jobs, msgs...)
	sub := t.subscribe(bus, jobs)
	taken := t.take(sub, 20)
	t.Must(sub.Close(t.within(15 * time.Second)))
	t.holds(t.Open(), jobs, without(idsOf(msgs), idsOf(taken))...)
}

func pauseAndResume(t *T) {
	bus, msgs := t.Open(), series("m", 10, mixed()...)
	paused, other := t.newWatcher(bus, billing), t.newWatcher(bus, shipping)
	router := core.NewRouter(bus)
	router.Handle(billing, paused.record(router, nil))
	router.Handle(shipping, other.record(router, nil))
	t.Must(router.Start(t.ctx))

	t.Must(router.Pause(billing))
	t.publish(bus, orders, msgs...)
	other.exactly(idsOf(msgs)...)
	equal(t, "calls while paused", len(paused.all()), 0)
	t.Must(router.Resume(billing))
	paused.exactly(idsOf(msgs)...)
	paused.serial()
}
