package consume

import (
	"context"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// An Item is one delivery, from its fetch until it is settled or given back.
type Item struct {
	// Record is shared with the driver and must not be changed.
	Record *driver.Record
	// Failures counts the attempts that have failed, here or elsewhere.
	Failures int32

	size    int32
	receipt uint64
	claim   *claim
	// seq is the item's place in its claim.
	seq uint64
	// due is when a timed item may go on.
	due time.Time
	// early says that it arrived before its time, and is outside the window.
	early bool
	// gathered says that it is in the batch that is being collected.
	gathered bool
	// deadLetter is set once the handler is done with the item for good.
	deadLetter *driver.Record
	// next links a fifo, and successor the items of one key.
	next, successor *Item
}

// Context ends when the item's claim is lost or its consumer gives up waiting.
func (it *Item) Context() context.Context { return it.claim.ctx }

// fifo is a queue that allocates nothing.
type fifo struct{ head, tail *Item }

func (q *fifo) empty() bool { return q.head == nil }

func (q *fifo) push(it *Item) {
	if q.tail == nil {
		q.head = it
	} else {
		q.tail.next = it
	}
	q.tail = it
}

func (q *fifo) pop() *Item {
	it := q.head
	if it != nil {
		if q.head, it.next = it.next, nil; q.head == nil {
			q.tail = nil
		}
	}
	return it
}

// extract removes and returns the items that match, in order.
func (q *fifo) extract(match func(*Item) bool) (taken fifo) {
	all := *q
	*q = fifo{}
	for it := all.pop(); it != nil; it = all.pop() {
		if match(it) {
			taken.push(it)
		} else {
			q.push(it)
		}
	}
	return taken
}

// lanes is a fifo in which the items of an urgent claim go first.
type lanes struct{ urgent, normal fifo }

func (l *lanes) of(c *claim) *fifo {
	if c.urgent {
		return &l.urgent
	}
	return &l.normal
}

func (l *lanes) empty() bool { return l.normal.empty() && l.urgent.empty() }

func (l *lanes) pop() *Item {
	if !l.urgent.empty() {
		return l.urgent.pop()
	}
	return l.normal.pop()
}

// timeline is a heap of the items that wait for a time.
type timeline []*Item

func (t timeline) Len() int      { return len(t) }
func (t timeline) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t timeline) Less(i, j int) bool {
	if order := t[i].due.Compare(t[j].due); order != 0 {
		return order < 0
	}
	return t[i].seq < t[j].seq
}
func (t *timeline) Push(it any) { *t = append(*t, it.(*Item)) }
func (t *timeline) Pop() any {
	last := len(*t) - 1
	it := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return it
}
