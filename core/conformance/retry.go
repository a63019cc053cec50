package conformance

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

var retryCases = []Case{
	newCase("retry/failed-once-comes-back-once", failedOnceComesBackOnce, 6, 11),
	newCase("retry/backoff-doubles", backoffDoubles, 11),
	newCase("retry/panic-is-a-failure", panicIsAFailure, 11),
	newCase("retry/default-rate-stays-bounded", func(t *T) { rateStaysBounded(t, core.Backoff{}, 1) }, 11),
	newCase("retry/fixed-rate-stays-bounded", func(t *T) {
		rateStaysBounded(t, core.Backoff{Attempts: core.Forever, Initial: 200 * time.Millisecond, Max: 200 * time.Millisecond}, 4)
	}, 11),
	newCase("retry/no-key-waits-on-the-broker", noKeyWaitsOnTheBroker, 11),
	newCase("retry/key-holds-up-only-itself", keyHoldsUpOnlyItself, 11),
	newCase("retry/postpone-spends-no-attempt", postponeSpendsNoAttempt, 11),
	newCase("retry/unseen-by-other-groups", retryUnseenByOtherGroups, 13),
	newCase("retry/outlasts-the-broker-timeout", outlastsTheBrokerTimeout, 11, 14).alone().needs(NeedsShortTimeout),
}

// pair returns a message with no key and one with a key, which retry in different ways.
func pair() []*core.Message { return []*core.Message{msg("free"), keyed("k", "keyed")} }

// jittered is the least that jitter makes of a wait.
func jittered(d time.Duration) time.Duration { return d * 8 / 10 }

func failedOnceComesBackOnce(t *T) {
	bus, m := t.Open(), msg("m")
	sub := t.subscribe(bus, jobs)
	t.publish(bus, jobs, m)
	first := t.receive(sub)
	equal(t, "first Attempt", first.Attempt, 1)
	failed := time.Now()
	first.Fail(errHandler)
	first.Ack() // Only the first outcome counts.

	second := t.receive(sub)
	t.check(time.Since(failed) >= jittered(time.Second)-2*time.Millisecond, "redelivered after %v by default", time.Since(failed))
	t.sameMessage(second.Message, m)
	equal(t, "second Attempt", second.Attempt, 2)
	second.Ack()
	t.Must(sub.Close(t.ctx))
	t.holds(bus, jobs)
	t.holds(bus, core.DeadLetters(jobs))
}

func backoffDoubles(t *T) {
	const initial = 100 * time.Millisecond
	bus := t.Open()
	w := t.watch(bus, jobs, failFirst(3), core.Redelivery(core.Backoff{Initial: initial}))
	t.publish(bus, jobs, pair()...)
	w.exactly("free", "keyed")
	for _, m := range pair() {
		w.attempts(m.ID, 1, 2, 3, 4)
		for n := range 3 {
			w.waited(m.ID, n+1, jittered(initial<<n))
		}
	}
}

func panicIsAFailure(t *T) {
	bus := t.Open()
	w := t.watch(bus, jobs, func(_ context.Context, m *core.Message) error {
		if m.Attempt == 1 {
			panic("the case's own panic")
		}
		return nil
	}, quickly)
	t.publish(bus, jobs, pair()...)
	w.exactly("free", "keyed")
	w.attempts("free", 1, 2)
	w.attempts("keyed", 1, 2)
}

// It watches that many retries before a reconnect, and as many after.
func rateStaysBounded(t *T, backoff core.Backoff, retries int) {
	delay := backoff.WithDefaults().Initial
	var e evictor
	bus := t.Open(e.option())
	w := t.watch(bus, jobs, fail, core.Redelivery(backoff))
	t.publish(bus, jobs, pair()...)
	w.awaitCalls("free", 1+retries)
	e.evict()
	for _, m := range pair() {
		calls := w.awaitCalls(m.ID, 1+2*retries)
		// The reconnect may cost one early call, and leave a second copy circling.
		most := 2 * (2 + int(calls[len(calls)-1].start.Sub(calls[0].start)/jittered(delay)))
		t.check(len(calls) <= most, "%q had %d calls in a time that allows %d", m.ID, len(calls), most)
	}
}

func noKeyWaitsOnTheBroker(t *T) {
	const wait = 1500 * time.Millisecond
	first := t.Open()
	w := t.watch(first, jobs, func(ctx context.Context, m *core.Message) error {
		if m.Attempt == 1 {
			return core.RetryAfter(wait, errHandler)
		}
		return nil
	})
	t.publish(first, jobs, msg("m"))
	t.await("the retry to be stored", func() bool { return w.stats().Retried == 1 })
	t.Must(first.Close(t.ctx))

	w.bus = t.Open()
	w.join(w.bus, nil)
	w.exactly("m")
	w.attempts("m", 1, 2)
	w.waited("m", 1, jittered(wait))
}

func keyHoldsUpOnlyItself(t *T) {
	bus := t.openAt(t.URL("shards=1"))
	w := t.watch(bus, jobs, only("a1", fail), core.Concurrency(1), core.Redelivery(core.Backoff{Initial: time.Hour, Max: time.Hour}))
	others := series("other", 20, "b", "c", "")
	t.publish(bus, jobs, append([]*core.Message{keyed("a", "a1"), keyed("a", "a2")}, others...)...)
	w.exactly(idsOf(others)...)
	w.attempts("a1", 1)
	w.attempts("a2")
}

func postponeSpendsNoAttempt(t *T) {
	const wait = 100 * time.Millisecond
	bus := t.Open()
	calls := map[string]*atomic.Int32{"free": {}, "keyed": {}}
	w := t.watch(bus, jobs, func(_ context.Context, m *core.Message) error {
		if calls[m.ID].Add(1) <= 2 {
			return fmt.Errorf("not yet: %w", core.Postpone(wait))
		}
		return nil
	}, tries(1))
	t.publish(bus, jobs, pair()...)
	w.exactly("free", "keyed")
	for _, m := range pair() {
		w.attempts(m.ID, 1, 1, 1)
		w.waited(m.ID, 1, jittered(wait))
	}
}

func retryUnseenByOtherGroups(t *T) {
	bus := t.Open()
	failing := t.watch(bus, billing, failFirst(2), quickly)
	others := []*watcher{t.watch(bus, shipping, nil), t.watch(bus, orders.Live(), nil)}
	t.publish(bus, orders, pair()...)
	failing.exactly("free", "keyed")
	for _, w := range others {
		w.exactly("free", "keyed")
	}
}

// One queue has a handler that outlasts the timeout, and another has waits that do.
func outlastsTheBrokerTimeout(t *T) {
	short, url := t.suite.ShortTimeout, t.URL("shards=1")
	if short.URL != "" {
		url = t.scratch(short.URL, "shards=1")
	}
	if short.Set != nil {
		t.Must(short.Set(t.ctx, true))
		t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), teardownTimeout)
			defer cancel()
			t.Must(short.Set(ctx, false))
		})
	}
	const waits = core.Queue("waits")
	bus, g, long := t.openAt(url), t.gate(), 2*short.After+time.Second
	held := t.watch(bus, jobs, g.hold)
	waiting := t.watch(bus, waits, func(_ context.Context, m *core.Message) error {
		if m.Attempt > 1 || g.isOpen() {
			return nil
		}
		return core.RetryAfter(long, errHandler)
	})
	t.publish(bus, jobs, keyed("k", "m1"), keyed("k", "m2"))
	t.publish(bus, waits, pair()...)
	held.awaitCalls("m1", 1)
	waiting.awaitCalls("free", 1)
	waiting.awaitCalls("keyed", 1)
	t.pause(long)

	g.open()
	t.publish(bus, jobs, msg("later"))
	held.await("m1", "m2", "later")
	held.ordered()
	waiting.await("free", "keyed")
	waiting.attempts("free", 1, 2)
	waiting.waited("free", 1, jittered(long))
	// Its count may restart with each timeout, but no more often.
	t.check(len(waiting.of("keyed")) <= 5, "a keyed retry had %d calls in two timeouts", len(waiting.of("keyed")))
}
