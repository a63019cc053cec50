package logkit

import (
	"math/rand/v2"

	"github.com/ferry/ferry/core/driver"
)

// Spreader deals the records of one destination that have no shard to its
// partitions in turn, so that even a few of them reach several members. The zero
// value is ready. It is not safe for concurrent use.
type Spreader struct {
	turn uint64
}

// Partition returns r's shard if it has one, and otherwise the next of so many
// partitions.
func (s *Spreader) Partition(r *driver.Record, partitions int) int {
	if r.Shard != driver.AnyShard {
		return int(r.Shard)
	}
	if s.turn == 0 {
		// Processes that send one record each must not all pick the same.
		s.turn = uint64(rand.Uint32())
	}
	s.turn++
	return int(s.turn % uint64(partitions))
}
