// Package logkit holds what every driver for a partitioned log needs: a commit
// point made from acks that come in any order, the pace of commits, cursors, and
// a partition for records that have no shard.
package logkit

import (
	"cmp"
	"slices"
)

// Tracker follows one partition for one claim. Its memory grows with the records
// that are unacked, not with the distance between them. It is not safe for
// concurrent use.
type Tracker struct {
	// next is the lowest offset that has been neither delivered nor passed over.
	next int64
	// slots are the deliveries in order. Those before head are all acked, and
	// the one at head is not.
	slots   []slot
	head    int
	unacked int
	// inherited is what an earlier owner acked, as far as it ends beyond next.
	inherited []span
}

type slot struct {
	offset int64
	acked  bool
}

// span is the offsets from start up to, but without, end.
type span struct{ start, end int64 }

// NewTracker resumes from a checkpoint. It ignores an Acked that it cannot read
// or that was written for another offset, which at worst repeats records.
func NewTracker(from Checkpoint) *Tracker {
	return &Tracker{next: from.Offset, inherited: decodeAcked(from)}
}

// Deliver notes a fetched record, and reports whether to hand it out: not if it
// was fetched before, or acked by an earlier owner. Offsets that were left out
// since the last call are taken to hold no record.
func (t *Tracker) Deliver(offset int64) bool {
	if offset < t.next {
		return false
	}
	t.SkipTo(offset)
	t.next++
	if len(t.inherited) > 0 && t.inherited[0].start <= offset {
		t.SkipTo(t.next)
		return false
	}
	t.slots = append(t.slots, slot{offset: offset})
	t.unacked++
	return true
}

// SkipTo notes that there is nothing more to deliver below offset, as after a
// transaction marker or what retention has deleted.
func (t *Tracker) SkipTo(offset int64) {
	t.next = max(t.next, offset)
	for len(t.inherited) > 0 && t.inherited[0].end <= t.next {
		t.inherited = t.inherited[1:]
	}
}

// Ack settles a delivered record, and reports whether it was unacked.
func (t *Tracker) Ack(offset int64) bool {
	s := t.find(offset)
	if s == nil || s.acked {
		return false
	}
	s.acked = true
	t.unacked--
	for t.head < len(t.slots) && t.slots[t.head].acked {
		t.head++
	}
	const slack = 64
	if len(t.slots) > 2*t.unacked+slack {
		t.slots = slices.DeleteFunc(t.slots, func(s slot) bool { return s.acked })
		t.head = 0
	}
	return true
}

func (t *Tracker) find(offset int64) *slot {
	live := t.slots[t.head:]
	if len(live) == 0 {
		return nil
	}
	// The newest offsets are mostly consecutive, even behind a stuck record.
	last := len(live) - 1
	if back := live[last].offset - offset; back >= 0 && back <= int64(last) && live[last-int(back)].offset == offset {
		return &live[last-int(back)]
	}
	i, found := slices.BinarySearchFunc(live, offset, func(s slot, offset int64) int { return cmp.Compare(s.offset, offset) })
	if !found {
		return nil
	}
	return &live[i]
}

// Unacked counts the records that are delivered and not acked.
func (t *Tracker) Unacked() int { return t.unacked }

// Point is the offset to commit: all below it is settled.
func (t *Tracker) Point() int64 {
	if t.unacked > 0 {
		return t.slots[t.head].offset
	}
	if len(t.inherited) > 0 && t.inherited[0].start <= t.next {
		return t.inherited[0].end
	}
	return t.next
}

// settled yields what is settled beyond the point, in order. Neighbours may touch.
func (t *Tracker) settled(yield func(span) bool) {
	from := t.Point()
	for _, s := range t.slots[t.head:] {
		if s.acked {
			continue
		}
		if from < s.offset && !yield(span{from, s.offset}) {
			return
		}
		from = s.offset + 1
	}
	if from < t.next {
		if !yield(span{from, t.next}) {
			return
		}
		from = t.next
	}
	for _, s := range t.inherited {
		if s.end > from && !yield(span{max(s.start, from), s.end}) {
			return
		}
	}
}
