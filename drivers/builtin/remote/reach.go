package remote

import (
	"sync/atomic"
	"time"
)

// reachTime is how much work a claim may fetch ahead beyond its least reach.
// That hides a round trip, and keeps little from other members.
const reachTime = 10 * time.Millisecond

// reach is how many records a claim reads ahead. It follows the rate of acks.
type reach struct {
	least, most int
	acked       atomic.Int64

	records int
	since   time.Time
}

// adjust returns by how much the reach has changed.
func (r *reach) adjust(now time.Time) int {
	acked, before := r.acked.Swap(0), r.records
	inReachTime := acked * int64(reachTime) / max(int64(now.Sub(r.since)), 1)
	// A few quick acks are no proof of a rate.
	r.records, r.since = max(r.least, int(min(inReachTime, int64(before)+acked, int64(r.most)))), now
	return r.records - before
}
