// Package regroup keeps together the callers that share round trips.
//
// A caller that was just answered is often about to call again. If the next batch
// left at once, such callers would split into two batches that take turns, and
// each would wait for two round trips.
package regroup

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	longestPause = 50 * time.Microsecond
	// mostYields ends a wait under testing/synctest, whose clock would stand still.
	mostYields = 1000
)

// Calls counts the calls so far. The zero value is ready.
type Calls struct{ count atomic.Uint64 }

// Add notes a call that is ready for the next batch.
func (c *Calls) Add() { c.count.Add(1) }

// Count is to be read before callers are answered.
func (c *Calls) Count() uint64 { return c.count.Load() }

// Await yields until the count is reached, but only while calls keep coming, and
// for at most an eighth of a round trip. A timer could not wait so briefly.
func (c *Calls) Await(count uint64, roundTrip time.Duration) {
	began := time.Now()
	seen, seenAt := c.Count(), began
	for range mostYields {
		runtime.Gosched()
		now, calls := time.Now(), c.Count()
		if calls > seen {
			seen, seenAt = calls, now
		}
		if calls >= count || now.Sub(seenAt) >= min(roundTrip/32, longestPause) || now.Sub(began) >= roundTrip/8 {
			return
		}
	}
}
