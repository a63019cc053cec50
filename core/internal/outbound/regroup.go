package outbound

import (
	"runtime"
	"time"
)

// regroup lets callers that were just answered call again before the next batch
// leaves. Otherwise they would split into two batches that take turns, and each
// would wait for two round trips.
//
// It goes on only while they keep coming, and for a small share of a round trip.
// A timer could not wait so briefly.
func (s *sender) regroup(until uint64) {
	const longestPause = 50 * time.Microsecond
	// The clock stands still under testing/synctest.
	const mostYields = 1000
	began := time.Now()
	seen, seenAt := s.arrivals.Load(), began
	for range mostYields {
		runtime.Gosched()
		now, arrivals := time.Now(), s.arrivals.Load()
		if arrivals > seen {
			seen, seenAt = arrivals, now
		}
		if arrivals >= until || now.Sub(seenAt) >= min(s.roundTrip/64, longestPause) || now.Sub(began) >= s.roundTrip/8 {
			return
		}
	}
}
