// Package deduptest is the suite that every [dedup.Store] passes.
package deduptest

import (
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry/ferry/middleware/dedup"
)

const (
	// A case waits for a short time to pass, and relies only on a long one not to.
	short = 50 * time.Millisecond
	long  = time.Hour
)

// Run tests a store against its own clock, in a few seconds. Each case uses a
// scope of its own, so the store need not be empty.
func Run(t *testing.T, store dedup.Store) {
	for _, c := range []struct {
		name string
		run  func(*fixture)
	}{
		{"claim and complete", claimAndComplete},
		{"release", release},
		{"lease ends", leaseEnds},
		{"retention ends", retentionEnds},
		{"renewal sets the lease", renewalSetsTheLease},
		{"renewal answers in order", renewalAnswersInOrder},
		{"a lost lease is fenced", lostLeaseIsFenced},
		{"late completion of a free key", lateCompletion},
		{"distinct keys", distinctKeys},
		{"distinct tokens", distinctTokens},
		{"one winner", oneWinner},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(&fixture{T: t, store: store, scope: rand.Text()}) })
	}
}

func claimAndComplete(f *fixture) {
	first, second := f.rivals("a")
	f.claim(first, long, dedup.Claimed)
	f.claim(first, long, dedup.Claimed)
	f.claim(second, long, dedup.Busy)
	f.complete(first, long, nil)
	f.complete(first, long, nil)
	f.complete(second, long, nil)
	f.claim(first, short, dedup.Done)
	f.claim(second, short, dedup.Done)

	f.release(first)
	f.renew(short, []dedup.Claim{first}, false)
	time.Sleep(3 * short)
	f.claim(second, long, dedup.Done)
}

func release(f *fixture) {
	first, second := f.rivals("a")
	f.release(first)
	f.claim(first, long, dedup.Claimed)
	f.release(second)
	f.claim(second, long, dedup.Busy)
	f.release(first)
	f.renew(long, []dedup.Claim{first}, false)
	f.claim(second, long, dedup.Claimed)
}

func leaseEnds(f *fixture) {
	first, second := f.rivals("a")
	start := time.Now()
	f.claim(first, 4*short, dedup.Claimed)
	f.awaitClaim(second)
	if took := time.Since(start); took < 3*short {
		f.Errorf("a lease of %v ended after %v", 4*short, took)
	}
}

func retentionEnds(f *fixture) {
	first, second := f.rivals("a")
	f.claim(first, long, dedup.Claimed)
	f.complete(first, short, nil)
	f.awaitClaim(second)
	f.claim(first, long, dedup.Busy)
	f.complete(second, long, nil)
	f.claim(first, long, dedup.Done)
}

func renewalSetsTheLease(f *fixture) {
	// A slow machine may miss the lease, which proves nothing: try a longer one.
	for lease := short; lease < time.Minute; lease *= 4 {
		first, second := f.rivals(lease.String())
		f.claim(first, lease, dedup.Claimed)
		held, err := f.store.Renew(f.Context(), []dedup.Claim{first}, long)
		if err != nil || len(held) != 1 {
			f.Fatalf("Renew = %v, %v", held, err)
		}
		if held[0] {
			time.Sleep(2 * lease)
			f.claim(second, long, dedup.Busy)
			f.renew(short, []dedup.Claim{first}, true)
			f.awaitClaim(second)
			return
		}
	}
	f.Fatal("no lease could be renewed")
}

func renewalAnswersInOrder(f *fixture) {
	var claims []dedup.Claim
	var want []bool
	for i := range 300 {
		holder, other := f.rivals(strconv.Itoa(i))
		if i%3 != 0 {
			f.claim(holder, long, dedup.Claimed)
		}
		claims, want = append(claims, other, holder), append(want, false, i%3 != 0)
	}
	f.renew(long, claims, want...)
	f.renew(long, nil)
}

func lostLeaseIsFenced(f *fixture) {
	stale, current := f.rivals("a")
	f.claim(stale, short, dedup.Claimed)
	f.awaitClaim(current)

	f.renew(short, []dedup.Claim{stale}, false)
	f.complete(stale, long, dedup.ErrLeaseLost)
	f.release(stale)
	time.Sleep(3 * short)
	f.claim(stale, long, dedup.Busy)
	f.renew(long, []dedup.Claim{current}, true)

	f.release(current)
	f.renew(long, []dedup.Claim{stale}, false)
}

func lateCompletion(f *fixture) {
	late, next := f.rivals("expired")
	f.claim(late, short, dedup.Claimed)
	time.Sleep(3 * short)
	f.complete(late, long, nil)
	f.claim(next, long, dedup.Done)

	late, next = f.rivals("released")
	f.claim(next, long, dedup.Claimed)
	f.release(next)
	f.complete(late, long, nil)
	f.claim(next, long, dedup.Done)
}

func distinctKeys(f *fixture) {
	large := strings.Repeat(rand.Text(), 1000)
	var claims []dedup.Claim
	for _, k := range [][2]string{
		{"", "ab"}, {"a", "b"}, {"a", "B"}, {"A", "b"}, {"a", "b "}, {"a:b", "c"}, {"a", "b:c"}, {"a\x00", "b"}, {"a", "\x00b"},
		{"a", "\xff"}, {"a", "\xfe"}, {"\xff", "'; --%_*{x}\r\n"}, {"a", large + "1"}, {"a", large + "2"}, {large, "a"},
	} {
		claims = append(claims, dedup.Claim{Key: dedup.Key{Scope: f.scope + k[0], ID: k[1]}, Token: int64(len(claims) + 1)})
	}
	for _, c := range claims {
		f.claim(c, long, dedup.Claimed)
	}
	f.renew(long, claims, slices.Repeat([]bool{true}, len(claims))...)
	for _, c := range claims {
		f.complete(c, long, nil)
		f.claim(c, long, dedup.Done)
	}
}

func distinctTokens(f *fixture) {
	tokens := []int64{0, 1, -1, math.MaxInt64, math.MaxInt64 - 1, math.MinInt64}
	for _, token := range tokens {
		key := dedup.Key{Scope: f.scope, ID: strconv.FormatInt(token, 10)}
		f.claim(dedup.Claim{Key: key, Token: token}, long, dedup.Claimed)
		for _, other := range tokens {
			f.renew(long, []dedup.Claim{{Key: key, Token: other}}, other == token)
		}
	}
}

func oneWinner(f *fixture) {
	for round := range 20 {
		c, _ := f.rivals(strconv.Itoa(round))
		if round%2 == 1 {
			f.claim(c, time.Millisecond, dedup.Claimed)
			time.Sleep(short)
		}
		states := make([]dedup.State, 16)
		var wg sync.WaitGroup
		for i := range states {
			wg.Go(func() {
				var err error
				if states[i], err = f.store.Claim(f.Context(), dedup.Claim{Key: c.Key, Token: int64(100 + i)}, long); err != nil {
					f.Errorf("Claim: %v", err)
				}
			})
		}
		wg.Wait()
		slices.Sort(states)
		if states[0] != dedup.Claimed || states[1] != dedup.Busy || slices.Max(states) != dedup.Busy {
			f.Fatalf("want one Claimed and the rest Busy, got %v", states)
		}
	}
}

type fixture struct {
	*testing.T
	store dedup.Store
	scope string
}

func (f *fixture) rivals(id string) (first, second dedup.Claim) {
	key := dedup.Key{Scope: f.scope, ID: id}
	return dedup.Claim{Key: key, Token: 1}, dedup.Claim{Key: key, Token: 2}
}

func (f *fixture) claim(c dedup.Claim, lease time.Duration, want dedup.State) {
	f.Helper()
	if got, err := f.store.Claim(f.Context(), c, lease); err != nil || got != want {
		f.Fatalf("Claim(%.40q, token %d) = %v, %v; want %v", c.Key.ID, c.Token, got, err, want)
	}
}

func (f *fixture) awaitClaim(c dedup.Claim) {
	f.Helper()
	for limit := time.Now().Add(30 * time.Second); time.Now().Before(limit); time.Sleep(short / 5) {
		state, err := f.store.Claim(f.Context(), c, long)
		if err != nil {
			f.Fatalf("Claim: %v", err)
		}
		if state == dedup.Claimed {
			return
		}
	}
	f.Fatal("the key never became free")
}

func (f *fixture) renew(lease time.Duration, claims []dedup.Claim, want ...bool) {
	f.Helper()
	if got, err := f.store.Renew(f.Context(), claims, lease); err != nil || !slices.Equal(got, want) {
		f.Fatalf("Renew = %v, %v; want %v", got, err, want)
	}
}

func (f *fixture) complete(c dedup.Claim, retention time.Duration, want error) {
	f.Helper()
	if err := f.store.Complete(f.Context(), c, retention); !errors.Is(err, want) {
		f.Fatalf("Complete = %v; want %v", err, want)
	}
}

func (f *fixture) release(c dedup.Claim) {
	f.Helper()
	if err := f.store.Release(f.Context(), c); err != nil {
		f.Fatalf("Release: %v", err)
	}
}
