package remote

import (
	"testing"
	"time"
)

func TestReachFollowsTheRateOfAcks(t *testing.T) {
	now := time.Now()
	r := reach{least: 512, most: 4096, records: 512, since: now}
	for _, step := range []struct {
		acks int64
		took time.Duration
		want int
	}{
		{0, 0, 512}, // The engine fills its window at once, however slow the handlers.
		{128, time.Microsecond, 640},
		{3000, time.Millisecond, 3640},
		{3000, time.Millisecond, 4096},
		{2000, 20 * time.Millisecond, 1000},
		{500, time.Second, 512},
	} {
		now = now.Add(step.took)
		r.acked.Add(step.acks)
		before := r.records
		if change := r.adjust(now); r.records != step.want || change != step.want-before {
			t.Fatalf("%d acks in %v change the reach by %d to %d, want %d", step.acks, step.took, change, r.records, step.want)
		}
	}
	fixed := reach{least: 10, most: 10, records: 10, since: now}
	fixed.acked.Add(1000)
	if fixed.adjust(now); fixed.records != 10 {
		t.Errorf("a Prefetch of 10 reaches %d", fixed.records)
	}
}
