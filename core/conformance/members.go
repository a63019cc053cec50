package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

var memberCases = []Case{
	newCase("members/share-the-work", shareTheWork, 6, 8, 9),
	newCase("members/join-and-leave-under-backlog", joinAndLeaveUnderBacklog, 6, 8, 9, 15),
	newCase("members/departed-hands-over", departedHandsOver, 8),
	newCase("members/shard-count-is-fixed", shardCountIsFixed, 8, 9),
	newCase("members/lost-claim-cancels-handler", lostClaimCancelsHandler, 6, 14),
	newCase("window/keys-run-concurrently", func(t *T) { runConcurrently(t, spread(12, 1)...) }, 10),
	newCase("window/no-key-runs-concurrently", func(t *T) { runConcurrently(t) }, 10),
	newCase("window/acks-in-any-order", acksInAnyOrder, 6, 10),
	newCase("window/prefetch-bounds-what-is-held", prefetchBoundsWhatIsHeld, 10),
}

func shareTheWork(t *T) {
	w := t.watch(t.Open(), billing, slow(time.Millisecond))
	second := w.join(t.Open(), slow(time.Millisecond))
	s := t.stream(t.Open(), orders, append(mixed(), "", "")...)
	for _, member := range []*core.Router{second, w.router} {
		w.awaitShare(member, true)
		w.awaitShare(member, false)
	}
	w.exactly(s.stop()...)
	w.serial()
}

func joinAndLeaveUnderBacklog(t *T) {
	bus, keys := t.Open(), spread(4, shards)
	backlog := series("backlog", 400, keys...)
	t.publish(bus, jobs, backlog...)
	w := t.watch(bus, jobs, slow(10*time.Millisecond), core.Prefetch(16))
	w.awaitShare(w.router, true)
	s := t.stream(bus, jobs, keys...) // so that work is left however long the join takes

	second := w.join(t.Open(), slow(10*time.Millisecond), core.Prefetch(16))
	w.awaitShare(second, true)
	t.Must(second.Shutdown(t.ctx))
	s.advance()
	w.exactly(append(idsOf(backlog), s.stop()...)...)
	w.serial()
}

func departedHandsOver(t *T) {
	bus, msgs := t.Open(), series("m", 5, mixed()...)
	holder := t.subscribe(bus, jobs)
	t.publish(bus, jobs, msgs...)
	for range msgs {
		t.receive(holder)
	}
	// On a log, the newcomer's Start may wait for the holder to let go.
	w := t.newWatcher(bus, jobs)
	joined := t.Go(func() { w.join(t.Open(), nil) })
	t.pause(200 * time.Millisecond)
	t.Must(holder.Close(t.ctx))
	joined()
	w.exactly(idsOf(msgs)...)
}

func shardCountIsFixed(t *T) {
	buses := []*core.Bus{t.openAt(t.URL("shards=2")), t.openAt(t.URL("shards=3"))}
	t.together(len(buses), func(i int) { t.declare(buses[i], jobs) })
	buses = append(buses, t.openAt(t.URL("shards=5")))
	var want []string
	for round := range 9 {
		batch := series(fmt.Sprint("r", round), 8, spread(8, 5)...)
		t.publish(buses[round%len(buses)], jobs, batch...)
		want = append(want, idsOf(batch)...)
	}
	fixed := t.inspect(buses[0], jobs).Shards
	t.check(fixed == 2 || fixed == 3, "the queue has %d shards, but its creators asked for 2 and 3", fixed)
	equal(t, "shards as another bus sees them", t.inspect(buses[2], jobs).Shards, fixed)
	w := t.watch(t.openAt(t.URL("shards=1")), jobs, nil)
	w.exactly(want...)
	w.serial()
}

func lostClaimCancelsHandler(t *T) {
	var e evictor
	bus, g := t.Open(e.option()), t.gate()
	w := t.watch(bus, jobs, g.hold)
	t.publish(bus, jobs, keyed("k", "m1"), keyed("k", "m2"))
	w.awaitCalls("m1", 1)
	e.evict()
	t.await("the handler's context to end", func() bool { return !w.of("m1")[0].end.IsZero() })
	t.is("the handler's context", w.of("m1")[0].err, context.Canceled)
	g.open()
	w.await("m1", "m2")
	w.ordered()
}

func runConcurrently(t *T, keys ...string) {
	bus, g, msgs := t.openAt(t.URL("shards=1")), t.gate(), series("m", 12, keys...)
	t.publish(bus, jobs, msgs...)
	w := t.watch(bus, jobs, g.hold, core.Concurrency(4))
	t.await("4 handlers at once, with the rest fetched", func() bool { return len(w.running()) >= 4 && w.stats().Held >= 12 })
	equal(t, "handlers at once", len(w.running()), 4)
	g.open()
	w.exactly(idsOf(msgs)...)
}

func acksInAnyOrder(t *T) {
	bus := t.openAt(t.URL("shards=1"))
	t.publish(bus, jobs, series("m", 20, append(spread(10, 1), make([]string, 10)...)...)...)
	sub := t.subscribe(bus, jobs, core.Concurrency(20))
	var held []*core.Delivery
	for range 20 {
		held = append(held, t.receive(sub))
	}
	for _, d := range slices.Backward(held) {
		d.Ack()
	}
	t.Must(sub.Close(t.ctx))
	t.holds(t.Open(), jobs)
}

func prefetchBoundsWhatIsHeld(t *T) {
	const window = 20
	bus, g, msgs := t.Open(), t.gate(), series("m", 300, mixed()...)
	t.publish(bus, jobs, msgs...)
	w := t.watch(bus, jobs, g.hold, core.Prefetch(window), core.Concurrency(100))
	t.await("a handler", func() bool { return len(w.running()) > 0 })
	t.pause(200 * time.Millisecond) // time to fetch too much
	t.check(len(w.running()) <= window, "%d handlers run with Prefetch(%d)", len(w.running()), window)
	most := w.stats().Held
	g.open()
	t.await("the backlog", func() bool {
		most = max(most, w.stats().Held)
		return len(w.handled()) >= len(msgs)
	})
	// It may fetch about one more window ahead.
	t.check(most > 0 && most <= 3*window, "held %d messages with Prefetch(%d)", most, window)
	w.exactly(idsOf(msgs)...)
}
