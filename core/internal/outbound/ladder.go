package outbound

import (
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/topology"
)

// tierWaits are the fixed waits of the ladder, in milliseconds. Every record in
// a tier waits equally long, so the oldest is always the first that is due, and
// a relay has only to watch the head of each. Tier 0 takes the last stretch,
// which varies but is short. The top tier, 9 hours, is well inside any broker's
// stock retention.
var tierWaits = [topology.LadderTiers]int64{0, 1e3, 8e3, 64e3, 512e3, 4096e3, 32768e3}

const (
	// hopMargin leaves time for the hop that follows a wait.
	hopMargin = 250
	// lastStretch is the longest wait that a consumer sits out in memory.
	lastStretch = 1e3 + hopMargin
)

// Schedule prepares a record that is to reach a destination at release (in Unix
// milliseconds), and returns where to send it now: there, or to its ladder.
func (p *Pool) Schedule(to driver.Destination, r *driver.Record, release int64) driver.Destination {
	now := time.Now().UnixMilli()
	remaining := release - now
	r.Due, r.Release, r.Shard = 0, 0, 0
	if remaining <= 0 {
		return to
	}
	r.Due = release
	// Only the engine reads a queue of retries, so a short wait needs no ladder.
	role, _ := names.RoleOf(to)
	if remaining <= p.traits.MaxDelay.Milliseconds() || role == names.Retry && remaining <= lastStretch {
		return to
	}
	r.Release = release
	for tier := len(tierWaits) - 1; tier > 0; tier-- {
		if tierWaits[tier]+hopMargin < remaining {
			r.Shard, r.Due = int32(tier), now+tierWaits[tier]
			break
		}
	}
	return names.Delay.Of(driver.Source{Destination: to}).Destination
}

// CeilMilli rounds t up to Unix milliseconds, so that nothing comes early.
func CeilMilli(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
