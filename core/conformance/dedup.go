package conformance

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
)

var dedupCases = []Case{
	newCase("dedup/once-for-each-source", dedupOnceForEachSource, 22),
	newCase("dedup/failure-releases-the-claim", failureReleasesTheClaim, 22),
	newCase("dedup/claim-in-flight-postpones", claimInFlightPostpones, 22),
	newCase("dedup/dead-holder-is-fenced", deadHolderIsFenced, 22),
	newCase("dedup/store-error-postpones", storeErrorPostpones, 22),
	newCase("dedup/retention-and-capacity", retentionAndCapacity, 22),
	newCase("dedup/own-key-and-scope", ownKeyAndScope, 22),
}

func (t *T) deduplicate(store dedup.Store, opts ...dedup.Option) []core.Middleware {
	return []core.Middleware{dedup.New(store, append(opts, dedup.WithRecheck(20*time.Millisecond), dedup.WithLogger(t.log.logger()))...)}
}

// troubledStore counts claims that found the key busy, and fails on demand.
type troubledStore struct {
	dedup.Store
	busy, failingClaims atomic.Int32
	unrenewed           bool
}

func (s *troubledStore) Claim(ctx context.Context, c dedup.Claim, lease time.Duration) (dedup.State, error) {
	if s.failingClaims.Add(-1) >= 0 {
		return 0, errInjected
	}
	state, err := s.Store.Claim(ctx, c, lease)
	if state == dedup.Busy {
		s.busy.Add(1)
	}
	return state, err
}

func (s *troubledStore) Renew(ctx context.Context, claims []dedup.Claim, lease time.Duration) ([]bool, error) {
	if s.unrenewed {
		return nil, errInjected
	}
	return s.Store.Renew(ctx, claims, lease)
}

func dedupOnceForEachSource(t *T) {
	bus, use := t.Open(), t.deduplicate(dedup.NewMemoryStore())
	watchers := []*watcher{t.watchWith(use, bus, billing, nil), t.watchWith(use, bus, shipping, nil)}
	t.publish(bus, orders, keyed("k", "a"), keyed("k", "a"), msg("a"), keyed("k", "b"))
	for _, w := range watchers {
		w.exactly("a", "b")
	}
}

func failureReleasesTheClaim(t *T) {
	bus := t.Open()
	w := t.watchWith(t.deduplicate(dedup.NewMemoryStore(), dedup.WithLease(time.Hour)), bus, jobs, func(_ context.Context, m *core.Message) error {
		switch m.Attempt {
		case 1:
			return errHandler
		case 2:
			panic("the case's own panic")
		}
		return nil
	}, quickly)
	t.publish(bus, jobs, pair()...)
	w.await("free", "keyed")
	t.publish(bus, jobs, pair()...)
	w.exactly("free", "keyed")
	w.attempts("free", 1, 2, 3)
	w.attempts("keyed", 1, 2, 3)
}

func claimInFlightPostpones(t *T) {
	const lease = 2 * time.Second
	bus, g, store := t.Open(), t.gate(), &troubledStore{Store: dedup.NewMemoryStore()}
	var first atomic.Bool
	w := t.watchWith(t.deduplicate(store, dedup.WithLease(lease)), bus, jobs, func(ctx context.Context, m *core.Message) error {
		if first.CompareAndSwap(false, true) {
			_ = g.hold(ctx, m) // It fails either way.
			return reject(ctx, m)
		}
		return nil
	}, tries(1))
	t.publish(bus, jobs, keyed("a", "m"), keyed("b", "m"))
	t.await("the copy to be postponed", func() bool { return store.busy.Load() >= 2 })
	t.pause(lease + lease/4) // Only renewal keeps the claim this long.
	w.attempts("m", 1)
	g.open()
	w.exactly("m") // The copy did not count as done, and spent no attempt.
	w.attempts("m", 1, 1)
}

// A holder that cannot reach the store looks to it like one that was killed.
func deadHolderIsFenced(t *T) {
	bus, store, lease := t.Open(), dedup.NewMemoryStore(), dedup.WithLease(300*time.Millisecond)
	woken := t.gate()
	dead := t.watchWith(t.deduplicate(&troubledStore{Store: store, unrenewed: true}, lease, dedup.WithScope("s")), bus, billing,
		func(ctx context.Context, _ *core.Message) error {
			<-woken.opened.Done()
			t.is("the cause for the holder's context", context.Cause(ctx), dedup.ErrLeaseLost)
			return core.Permanent(errHandler)
		})
	t.publish(bus, orders, msg("m"))
	dead.awaitCalls("m", 1)

	g, shared := t.gate(), &troubledStore{Store: store}
	next := t.watchWith(t.deduplicate(shared, dedup.WithScope("s")), bus, jobs, g.hold)
	t.publish(bus, jobs, keyed("a", "m"))
	next.awaitCalls("m", 1)
	woken.open()
	t.await("the old holder to let go", func() bool { return dead.stats().DeadLettered == 1 })

	// Its release must not have freed the new holder's claim.
	before := shared.busy.Load()
	t.publish(bus, jobs, keyed("b", "m"))
	t.await("a copy to be claimed", func() bool { return shared.busy.Load() > before || len(next.all()) > 1 })
	g.open()
	next.exactly("m")
}

func storeErrorPostpones(t *T) {
	bus, store := t.Open(), &troubledStore{Store: dedup.NewMemoryStore()}
	store.failingClaims.Store(4)
	w := t.watchWith(t.deduplicate(store), bus, jobs, nil, tries(1))
	t.publish(bus, jobs, pair()...)
	w.exactly("free", "keyed")
	w.attempts("free", 1)
	w.attempts("keyed", 1)
}

func retentionAndCapacity(t *T) {
	const retention = 50 * time.Millisecond
	bus, small := t.Open(), dedup.NewMemoryStore(dedup.WithCapacity(2))
	forgetful := t.watchWith(t.deduplicate(dedup.NewMemoryStore(), dedup.WithRetention(retention)), bus, billing, nil)
	full := t.watchWith(t.deduplicate(small), bus, shipping, nil)
	msgs := series("m", 3, "k")
	t.publish(bus, orders, msgs...)
	forgetful.await(idsOf(msgs)...)
	full.await(idsOf(msgs)...)
	t.await("the eviction to be counted", func() bool { return small.Evicted() == 1 })
	t.pause(2 * retention)
	t.publish(bus, orders, msgs[0])
	forgetful.await("m0000", "m0000")
	full.await("m0000", "m0000")
}

func ownKeyAndScope(t *T) {
	bus := t.Open()
	use := t.deduplicate(dedup.NewMemoryStore(), dedup.WithScope("both"), dedup.WithKey(func(m *core.Message) string { return m.Subject }))
	queue, group := t.watchWith(use, bus, jobs, nil), t.watchWith(use, bus, billing, nil)
	t.publish(bus, jobs, &core.Message{ID: "first", Subject: "s"}, msg("no key"), msg("no key"))
	queue.exactly("first", "no key", "no key")
	t.publish(bus, orders, &core.Message{ID: "same subject", Subject: "s"}, &core.Message{ID: "first", Subject: "other"})
	group.exactly("first")
}
