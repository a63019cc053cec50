package dedup

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestHistoryAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, capacity := range []int{1, 2, 7, 32, 33, 200} {
		h := history{capacity: uint64(capacity)}
		var list []entry
		for now := range time.Duration(5000) {
			// Few distinct hashes make long chains.
			key := digest{random.Uint64N(20) * 16, random.Uint64N(20)}
			want := slices.ContainsFunc(list, func(e entry) bool { return e.key == key && now < e.until })
			if got := h.has(key, now); got != want {
				t.Fatalf("capacity %d, step %d: has = %v", capacity, now, got)
			}
			if want {
				continue
			}
			until := now + time.Duration(1+random.IntN(3*capacity))
			list = append(list, entry{key: key, until: until})
			wantEvicted := len(list) > capacity && now < list[0].until
			list = list[max(0, len(list)-capacity):]
			if got := h.add(key, until, now); got != wantEvicted {
				t.Fatalf("capacity %d, step %d: evicted = %v", capacity, now, got)
			}
		}
	}
}
