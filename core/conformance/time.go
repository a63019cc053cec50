package conformance

import (
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

var timeCases = []Case{
	newCase("delay/never-early-and-soon-after", neverEarlyAndSoonAfter, 18).alone(),
	newCase("delay/outlives-its-publisher", delayOutlivesItsPublisher, 18),
	newCase("delay/joins-key-order-on-release", joinsKeyOrderOnRelease, 9, 18),
	newCase("expiry/dead-letters-instead", expiryDeadLettersInstead, 12, 19),
	newCase("expiry/while-waiting-to-retry", expiresWhileWaiting, 19),
	newCase("expiry/drops-requests-and-live", expiryDropsRequestsAndLive, 19),
	newCase("priority/high-overtakes-the-backlog", highOvertakesTheBacklog, 20),
	newCase("priority/refused-elsewhere", highIsRefusedElsewhere, 20),
}

const year = 365 * 24 * time.Hour

// fromNow is exact in milliseconds, as times on the wire are.
func fromNow(d time.Duration) time.Time { return time.UnixMilli(time.Now().Add(d).UnixMilli()) }

func delayed(m *core.Message, d time.Duration) *core.Message {
	m.DeliverAt = fromNow(d)
	return m
}

func expiring(m *core.Message, d time.Duration) *core.Message {
	m.ExpiresAt = fromNow(d)
	return m
}

// lateness returns how long after its DeliverAt a message was handled, and fails if it was early.
func (w *watcher) lateness(m *core.Message) time.Duration {
	late := w.awaitCalls(m.ID, 1)[0].start.Sub(m.DeliverAt)
	w.t.check(late >= 0, "%q came %v early", m.ID, -late)
	return late
}

func neverEarlyAndSoonAfter(t *T) {
	bus := t.Open()
	watchers := []*watcher{t.watch(t.Open(), jobs, nil), t.watch(t.Open(), billing, nil)}
	t.together(len(watchers), func(i int) {
		w := watchers[i]
		w.flush()
		// The longer ones go first, so that they could hold the others up.
		t.publish(bus, w.to, delayed(keyed("k", "a year"), year-time.Minute), delayed(msg("an hour"), time.Hour))
		msgs := []*core.Message{
			delayed(msg("3 s"), 3*time.Second), delayed(keyed("k", "1.7 s"), 1700*time.Millisecond),
			delayed(msg("0.9 s"), 900*time.Millisecond), delayed(keyed("k", "0.3 s"), 300*time.Millisecond),
		}
		t.publish(bus, w.to, append(slices.Clone(msgs), delayed(msg("overdue"), -time.Hour))...)
		confirmed := time.Now()
		for _, m := range msgs {
			late := w.lateness(m) - max(0, confirmed.Sub(m.DeliverAt))
			t.check(late <= 2*time.Second, "%q came %v late on %s", m.ID, late, core.NameOf(w.from))
		}
		w.exactly(append(idsOf(msgs), "overdue")...)
	})
}

func delayOutlivesItsPublisher(t *T) {
	first := t.Open()
	t.declare(first, billing, shipping)
	t.holds(first, billing)
	m := delayed(msg("m"), 2*time.Second)
	t.publish(first, orders, m)
	// A subscriber comes and goes while it waits.
	passing := t.watch(first, billing, nil)
	passing.flush()
	t.Must(first.Close(t.ctx))

	passing.bus = t.Open()
	passing.join(passing.bus, nil)
	for _, w := range []*watcher{passing, t.watch(t.Open(), shipping, nil)} {
		w.lateness(m)
		w.exactly("m")
		t.check(w.of("m")[0].DeliverAt.Equal(m.DeliverAt), "DeliverAt arrived as %v", w.of("m")[0].DeliverAt)
	}
}

func joinsKeyOrderOnRelease(t *T) {
	bus, g := t.Open(), t.gate()
	w := t.watch(bus, jobs, only("m2", g.hold))
	t.publish(bus, jobs, delayed(keyed("k", "never"), time.Hour), keyed("k", "m1"))
	w.await("m1")
	released := delayed(keyed("k", "m2"), 500*time.Millisecond)
	t.publish(bus, jobs, released)
	w.lateness(released)
	t.publish(bus, jobs, keyed("k", "m3"))
	w.flush()
	g.open()
	w.exactly("m1", "m2", "m3")
	w.serial()
}

func expiryDeadLettersInstead(t *T) {
	bus := t.Open()
	fresh := expiring(keyed("k", "fresh"), time.Hour)
	t.publish(bus, jobs, expiring(msg("free"), 100*time.Millisecond), expiring(keyed("k", "keyed"), 100*time.Millisecond), fresh)
	t.pause(110 * time.Millisecond)
	w := t.watch(bus, jobs, nil)
	w.exactly("fresh")
	t.check(w.of("fresh")[0].ExpiresAt.Equal(fresh.ExpiresAt), "ExpiresAt arrived as %v", w.of("fresh")[0].ExpiresAt)

	dead := t.deadLetters(bus, jobs, 2) // where ExpiresAt is ignored
	t.sameMessages(dead, pair())
	for _, m := range dead {
		letter, _ := core.DeadLetterOf(m)
		equal(t, "reason", letter.Reason, "expired")
	}
}

func expiresWhileWaiting(t *T) {
	bus := t.Open()
	w := t.watch(bus, jobs, fail, core.Redelivery(core.Backoff{Attempts: core.Forever, Initial: 300 * time.Millisecond}))
	w.flush()
	t.publish(bus, jobs, expiring(msg("free"), time.Second), expiring(keyed("k", "keyed"), time.Second), expiring(keyed("k", "behind"), time.Second))
	for _, m := range t.deadLetters(bus, jobs, 3) {
		letter, _ := core.DeadLetterOf(m)
		equal(t, "reason for "+m.ID, letter.Reason, "expired")
	}
	w.attempts("behind")
}

func expiryDropsRequestsAndLive(t *T) {
	bus := t.Open()
	server, live := t.watch(bus, jobs, nil), t.watch(bus, orders.Live(), nil)
	t.publish(bus, jobs, expiring(&core.Message{ID: "request", ReplyTo: "somewhere"}, -time.Second))
	t.publish(bus, orders, expiring(msg("live"), -time.Second))
	for _, w := range []*watcher{server, live} {
		t.await("the drop to be counted", func() bool { return w.stats().Expired == 1 })
		w.exactly()
		equal(t, "dead letters", w.stats().DeadLettered, 0)
	}
	t.holds(bus, core.DeadLetters(jobs))
}

func highOvertakesTheBacklog(t *T) {
	bus, backlog := t.Open(), series("m", 300, mixed()...)
	t.declare(bus, jobs.WithPriorities())
	t.publish(bus, jobs, backlog...)
	t.publish(t.Open(), jobs, &core.Message{ID: "high", Priority: core.High})
	w := t.watch(bus, jobs.WithPriorities(), slow(10*time.Millisecond), core.Concurrency(1), core.Prefetch(8))
	equal(t, "priority", w.awaitCalls("high", 1)[0].Priority, core.High)
	place := slices.Index(callIDs(w.all()), "high")
	t.check(place < len(backlog)/2, "it came after %d of a backlog of %d, with Prefetch(8)", place, len(backlog))
}

func highIsRefusedElsewhere(t *T) {
	const plain = core.Queue("plain")
	bus := t.Open()
	t.declare(bus, jobs.WithPriorities(), plain)
	high := &core.Message{ID: "high", Priority: core.High}
	t.is("High with a key", bus.Publish(t.ctx, jobs, &core.Message{Key: "k", Priority: core.High}), core.ErrInvalid)
	t.is("High on a topic", bus.Publish(t.ctx, orders, high), core.ErrInvalid)
	t.is("High on a queue without priorities", bus.Publish(t.ctx, plain, msg("beside it"), high), core.ErrInvalid)
	t.holds(bus, plain)
}
