package builtin

import (
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// lane is one log of a destination.
//
// It must keep what some group has not fetched. A record that was fetched but
// not acked is the cursor's concern, so one that is stuck holds up no other.
type lane struct {
	destination *destination
	id          store.Lane
	// Extent is what can be read without a gap.
	store.Extent
	// entries start at the offset base, which in memory is First. On disk they
	// are only those of the commit under way.
	entries     ring[store.Entry]
	base        uint64
	stagedBytes int
	// low is the least next offset of any cursor, or End if there is none.
	// atLow counts the cursors that stand there.
	low   uint64
	atLow int
	// idle are the cursors on which feeds may be waiting.
	idle    []*cursor
	cursors []*cursor
	// stragglers says that the disk may hold unacked records below First.
	stragglers bool
}

func (l *lane) stagedEnd() uint64 { return l.base + uint64(l.entries.len) }

// entry returns what is in memory at an offset that is at least base.
func (l *lane) entry(offset uint64) *store.Entry { return l.entries.at(int(offset - l.base)) }

// record returns nil unless the offset is in memory.
func (l *lane) record(offset uint64) *driver.Record {
	if offset < l.base || offset >= l.End {
		return nil
	}
	return l.entry(offset).Record
}

func (l *lane) reveal() {
	d := l.destination
	l.End = l.stagedEnd()
	if d.inMemory() {
		d.quota.add(l.stagedBytes)
	}
	l.stagedBytes = 0
	if len(l.cursors) == 0 {
		l.findLow()
	}
	stillIdle := l.idle[:0]
	for _, c := range l.idle {
		c.handOut()
		if c.idle = len(c.waiting) > 0; c.idle {
			stillIdle = append(stillIdle, c)
		}
	}
	clear(l.idle[len(stillIdle):])
	l.idle = stillIdle
	if !d.inMemory() {
		for l.entries.len > 0 {
			l.entries.pop()
		}
		l.base = l.End
	}
}

// left notes that a cursor has moved on from an offset.
func (l *lane) left(offset uint64) {
	if offset == l.low {
		if l.atLow--; l.atLow == 0 {
			l.findLow()
		}
	}
}

// findLow follows the slowest cursor, and in memory frees what it has passed.
func (l *lane) findLow() {
	was := l.low
	l.low, l.atLow = l.End, 0
	for _, c := range l.cursors {
		if c.next < l.low {
			l.low, l.atLow = c.next, 0
		}
		if c.next == l.low {
			l.atLow++
		}
	}
	if !l.destination.inMemory() || l.low == was {
		return
	}
	change := 0
	for offset := was; offset < l.low; offset++ {
		change -= l.entry(offset).Size
	}
	for offset := l.low; offset < was; offset++ {
		change += l.entry(offset).Size
	}
	l.destination.quota.add(change)
	l.forget()
}

// forget drops from memory what neither a group nor replay needs.
func (l *lane) forget() {
	h := l.destination.horizon()
	for l.First < l.low && !h.keeps(l.entries.at(0).Stamp) {
		l.entries.pop()
		l.First++
	}
	l.base = l.First
}
