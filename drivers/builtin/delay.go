package builtin

import (
	"container/heap"
	"context"
	"fmt"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

const (
	// releaseBytes bounds the delayed records that one commit releases.
	releaseBytes = 2 << 20
	// longestAlarm bounds how late a broker on disk is after the wall clock
	// jumps or the machine sleeps, which Go's timers do not notice.
	longestAlarm = time.Minute
)

type delayedRecord struct {
	at     store.Timer
	record *driver.Record
}

// delayedHeap is a [heap.Interface]. Records go in by append and [heap.Fix],
// since Push would allocate for each.
type delayedHeap []delayedRecord

func (h *delayedHeap) Len() int           { return len(*h) }
func (h *delayedHeap) Less(i, j int) bool { return (*h)[i].at.Compare((*h)[j].at) < 0 }
func (h *delayedHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *delayedHeap) Push(v any) { *h = append(*h, v.(delayedRecord)) }

// Pop returns nothing: the caller has read the root.
func (h *delayedHeap) Pop() any {
	last := len(*h) - 1
	(*h)[last] = delayedRecord{}
	*h = (*h)[:last]
	return nil
}

func (d *destination) holdInMemory(at store.Timer, r *driver.Record) {
	d.delayed = append(d.delayed, delayedRecord{at, r})
	heap.Fix(&d.delayed, len(d.delayed)-1)
	d.quota.add(r.Size())
}

// setAlarm arranges for the first delayed record to be released.
func (d *destination) setAlarm() {
	if d.alarm != nil {
		d.alarm.Stop()
		d.alarm = nil
	}
	if d.Delayed == 0 || d.broker.asleep.Load() {
		return
	}
	wait := time.Until(time.UnixMilli(d.NextTimer.Due))
	if d.inMemory() {
		d.alarm = time.AfterFunc(wait, d.releaseInMemory)
		return
	}
	d.alarm = time.AfterFunc(min(wait, longestAlarm), func() {
		// An error here has stopped the broker, which reports it to all.
		_ = d.broker.exclusive(context.Background(), d.releaseFromDisk)
	})
}

func (d *destination) releaseInMemory() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tick()
	now, bytes := time.Now().UnixMilli(), 0
	for len(d.delayed) > 0 && d.delayed[0].at.Due <= now {
		d.stage(d.delayed[0].record)
		bytes += d.delayed[0].record.Size()
		heap.Pop(&d.delayed)
	}
	if d.Delayed = uint64(len(d.delayed)); d.Delayed > 0 {
		d.NextTimer = d.delayed[0].at
	} else {
		d.delayed = nil
	}
	d.reveal()
	d.quota.add(-bytes)
	d.setAlarm()
}

// releaseFromDisk moves some due records to their lanes, in one commit.
func (d *destination) releaseFromDisk() error {
	if d.Delayed == 0 {
		return nil
	}
	disk := d.broker.disk
	var due []delayedRecord
	var next store.Timer
	now, bytes := time.Now().UnixMilli(), 0
	err := disk.store.Delayed(d.id, d.NextTimer, func(at store.Timer, r *driver.Record) bool {
		if at.Due > now || bytes >= releaseBytes {
			next = at
			return false
		}
		due = append(due, delayedRecord{at, r})
		bytes += r.Size()
		return true
	})
	if err == nil && (next == store.Timer{}) != (uint64(len(due)) == d.Delayed) {
		err = fmt.Errorf("%w: %q does not have its %d delayed messages", store.ErrDamaged, d.name, d.Delayed)
	}
	if err != nil {
		return disk.fail(err)
	}

	d.mu.Lock()
	d.tick()
	for _, r := range due {
		d.stage(r.record)
	}
	d.NextTimer = next
	saved := d.snapshot()
	d.mu.Unlock()
	saved.Delayed -= uint64(len(due))
	if len(due) > 0 {
		if err := disk.write(func(batch store.Batch) {
			for _, r := range due {
				batch.DeleteDelayed(d.id, r.at)
			}
			disk.appendStaged(batch, d, saved)
		}); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Delayed = saved.Delayed
	d.reveal()
	d.setAlarm()
	return nil
}

// dropDelayed forgets the delayed records. The caller removes those on disk.
func (d *destination) dropDelayed() {
	for _, r := range d.delayed {
		d.quota.add(-r.record.Size())
	}
	d.delayed, d.Delayed = nil, 0
	d.setAlarm()
}
