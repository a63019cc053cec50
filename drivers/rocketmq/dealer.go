package rocketmq

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
)

const (
	// A stream is sends with less than streamGap between them.
	streamGap = 10 * time.Millisecond
	// A run is at most longestRun records, and one in runShare of its stream so far.
	longestRun, runShare = 128, 16
)

// dealer picks queues for the records of one topic that have no shard.
//
// Records go to the queues in turn, so that even a few reach several members. But
// each queue costs a request, and a stream of sends gets round them all anyway. So
// as a stream goes on, its records go in runs, each to the queue that has had fewest.
type dealer struct {
	mu    sync.Mutex
	ended time.Time
	// dealt counts the stream's records for each queue, beginning with the queue first.
	dealt []int
	first int
}

// deal calls place with the index of each such record and that of its queue.
func (d *dealer) deal(records []*driver.Record, queues int, now time.Time, place func(record, queue int)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.dealt) != queues {
		// Processes that send one record each must not all pick the same.
		d.dealt, d.first = make([]int, queues), rand.IntN(queues)
	} else if now.Sub(d.ended) > streamGap {
		d.first = (d.first + d.fewest()) % queues
		clear(d.dealt)
	}
	total := 0
	for _, n := range d.dealt {
		total += n
	}
	var queue, left int
	for i, r := range records {
		if r.Shard != driver.AnyShard {
			continue
		}
		// Callers wait for their requests, so a run would leave the other servers idle.
		if left == 0 || r.ReplyTo != "" {
			queue, left = d.fewest(), min(max(total/runShare, 1), longestRun)
		}
		left--
		d.dealt[queue]++
		place(i, (d.first+queue)%queues)
	}
}

func (d *dealer) fewest() int { return slices.Index(d.dealt, slices.Min(d.dealt)) }

// end notes when a send was over.
func (d *dealer) end(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = now
}
