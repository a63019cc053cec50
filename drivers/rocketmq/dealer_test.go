package rocketmq

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/core/driver"
)

// dealOnce returns how many of n like records each of four queues gets.
func dealOnce(d *dealer, now time.Time, r driver.Record, n int) (counts [4]int) {
	d.deal(slices.Repeat([]*driver.Record{&r}, n), len(counts), now, func(_, queue int) { counts[queue]++ })
	d.end(now)
	return counts
}

func TestOnlyAStreamIsDealtInRuns(t *testing.T) {
	var d dealer
	now, plain, even := time.Now(), driver.Record{Shard: driver.AnyShard}, [4]int{25, 25, 25, 25}
	if got := dealOnce(&d, now, plain, 100); got != even {
		t.Errorf("a first batch is dealt %v", got)
	}
	dealOnce(&d, now, driver.Record{Shard: driver.AnyShard, ReplyTo: "inbox"}, 1900)
	if got := dealOnce(&d, now, driver.Record{Shard: driver.AnyShard, ReplyTo: "inbox"}, 100); got != even {
		t.Errorf("requests in a stream are dealt %v", got)
	}
	if got := dealOnce(&d, now, plain, 100); !slices.Contains(got[:], 100) {
		t.Errorf("a batch in a stream is dealt %v", got)
	}
	if got := dealOnce(&d, now.Add(time.Second), plain, 100); got != even {
		t.Errorf("a batch after a pause is dealt %v", got)
	}
	if got := dealOnce(&d, now, driver.Record{Shard: 2}, 100); got != [4]int{} {
		t.Errorf("records that have a shard are dealt %v", got)
	}
}

func TestQueuesStayLevel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d dealer
		var counts [4]int
		now, total := time.Now(), 0
		gap := rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "gap")
		for _, n := range rapid.SliceOfN(rapid.IntRange(1, 500), 1, 50).Draw(t, "batches") {
			now = now.Add(gap)
			for queue, more := range dealOnce(&d, now, driver.Record{Shard: driver.AnyShard}, n) {
				counts[queue] += more
			}
			allowed := 1
			if gap == 0 {
				allowed = min(max(total/runShare, 1), longestRun)
			}
			if total += n; slices.Max(counts[:])-slices.Min(counts[:]) > allowed {
				t.Fatalf("%d records are dealt %v", total, counts)
			}
		}
	})
}
