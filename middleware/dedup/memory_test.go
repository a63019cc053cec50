package dedup_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/deduptest"
)

func TestMemoryStore(t *testing.T) { deduptest.Run(t, dedup.NewMemoryStore()) }

func TestMemoryStoreCountsEarlyEvictions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := dedup.NewMemoryStore(dedup.WithCapacity(2))
		claim := func(id string, token int64, want dedup.State) {
			t.Helper()
			if got, err := store.Claim(t.Context(), dedup.Claim{Key: dedup.Key{ID: id}, Token: token}, time.Hour); got != want {
				t.Fatalf("%s is %v, %v; want %v", id, got, err, want)
			}
		}
		complete := func(id string, retention time.Duration, wantEvicted int64) {
			t.Helper()
			must(t, store.Complete(t.Context(), dedup.Claim{Key: dedup.Key{ID: id}}, retention))
			if got := store.Evicted(); got != wantEvicted {
				t.Fatalf("after %s, %d are evicted; want %d", id, got, wantEvicted)
			}
		}
		claim("running", 1, dedup.Claimed)
		complete("expired", time.Second, 0)
		time.Sleep(time.Minute)
		complete("a", time.Hour, 0)
		complete("b", math.MaxInt64, 0)
		complete("c", time.Hour, 1)
		claim("a", 2, dedup.Claimed)
		claim("b", 2, dedup.Done)
		claim("running", 2, dedup.Busy)
	})
}
