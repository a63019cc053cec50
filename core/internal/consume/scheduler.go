package consume

import (
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/ferry/ferry/core/driver"
)

const (
	// windowBytes stops fetching before the window is full of large bodies.
	windowBytes = 64 << 20
	// earlyBytes is the same for one claim's early items.
	earlyBytes = 8 << 20
	// shortWait is how long a draining claim waits for an early item.
	shortWait = 2 * time.Second
)

// scheduler decides which item runs next. It is a state machine with time as an
// input: it has no lock, goroutine or clock.
//
// An item goes: [early, until it is due] → waiting, until the window has room →
// [behind its key] → ready → running → finished, or timed and ready again.
type scheduler struct {
	window int
	// held counts the items in the window, and queued those waiting for it.
	held, queued int
	bytes        int

	waiting, ready lanes
	timed          timeline
	// retries outlives claims. Without it, a wait longer than the broker's ack
	// timeout would start over for ever.
	retries map[retryKey]retryState
	free    *Item
	// heldUp says that a key or a draining claim waits for a gathered item.
	heldUp bool
}

type retryKey struct {
	lane    *lane
	id, key string
	time    int64
}

type retryState struct {
	// claim is nil once it has closed, so that its feed and records can be freed.
	claim    *claim
	failures int32
	due      time.Time
}

func retryKeyOf(it *Item) retryKey {
	return retryKey{it.claim.lane, it.Record.ID, it.Record.Key, it.Record.Time}
}

// progress is the scheduler's account of one claim.
type progress struct {
	urgent, unordered bool
	// tails has the last item of each key that is in the window. It is nil for
	// a key of which an item was given back, so that no later one passes it.
	tails map[string]*Item
	// fetched is the last seq given out, and started the highest that has run.
	fetched, started uint64
	// While draining, only the items before cutoff still run.
	draining, closed bool
	cutoff           uint64
	// gathered says that one of its items is.
	gathered bool

	items, held, queued, early int
	bytes, earlyBytes          int
}

func (p *progress) wants(it *Item) bool { return !p.draining || it.seq < p.cutoff }

func (p *progress) keyOf(it *Item) string {
	if p.unordered {
		return ""
	}
	return it.Record.Key
}

// hasRoom reports whether the window has room beyond what is already fetched.
func (s *scheduler) hasRoom() bool { return s.held+s.queued < s.window && s.bytes < windowBytes }

func (s *scheduler) mayFetch(c *claim) bool {
	if c.early >= s.window || c.earlyBytes >= earlyBytes {
		return false
	}
	return s.hasRoom() || c.urgent && c.queued == 0
}

// add takes in a delivery. now is only called for a record that has a due time.
func (s *scheduler) add(c *claim, d driver.Delivery, now func() time.Time) {
	it := s.free
	if it == nil {
		it = new(Item)
	}
	s.free, it.next = it.next, nil
	c.fetched++
	c.items++
	it.Record, it.Failures, it.size = d.Record, d.Record.Attempts, int32(d.Record.Size())
	it.receipt, it.claim, it.seq = d.Receipt, c, c.fetched

	if due := d.Record.Due; due != 0 && due > now().UnixMilli() {
		it.early, it.due = true, time.UnixMilli(due)
		c.early++
		c.earlyBytes += int(it.size)
		heap.Push(&s.timed, it)
		return
	}
	if len(s.retries) > 0 {
		if before, ok := s.retries[retryKeyOf(it)]; ok && before.claim == nil {
			it.Failures, it.due = before.failures, before.due
		}
	}
	s.enqueue(it)
}

func (s *scheduler) enqueue(it *Item) {
	c := it.claim
	s.bytes += int(it.size)
	c.bytes += int(it.size)
	// A draining claim must not depend on others to make room.
	if s.held < s.window || c.draining {
		s.admit(it)
		return
	}
	s.queued++
	c.queued++
	s.waiting.of(c).push(it)
}

func (s *scheduler) fill() {
	for s.queued > 0 && s.held < s.window {
		it := s.waiting.pop()
		s.queued--
		it.claim.queued--
		s.admit(it)
	}
}

func (s *scheduler) admit(it *Item) {
	c := it.claim
	s.held++
	c.held++
	if key := c.keyOf(it); key != "" {
		tail, known := c.tails[key]
		c.tails[key] = it
		if tail != nil {
			tail.successor, s.heldUp = it, s.heldUp || tail.gathered
			return
		}
		if known {
			s.dropChain(it)
			return
		}
	}
	s.release(it)
}

// release lets an item go that is now the first of its key.
func (s *scheduler) release(it *Item) {
	switch c := it.claim; {
	case !c.wants(it) || c.draining && !it.due.IsZero():
		s.dropChain(it)
	case !it.due.IsZero():
		heap.Push(&s.timed, it)
	default:
		s.ready.of(c).push(it)
	}
}

// next returns an item to run, or nil.
func (s *scheduler) next() *Item {
	it := s.ready.pop()
	if it != nil {
		it.claim.started = max(it.claim.started, it.seq)
	}
	return it
}

// finish ends a running item, and lets its key go on.
func (s *scheduler) finish(it *Item) {
	if it.claim.closed {
		return
	}
	if len(s.retries) > 0 {
		delete(s.retries, retryKeyOf(it))
	}
	if successor := s.remove(it); successor != nil {
		s.release(successor)
	}
	s.fill()
}

// retry makes a running item wait in place, holding its key.
func (s *scheduler) retry(it *Item, due time.Time) {
	if it.claim.closed {
		return
	}
	if len(s.retries) > 2*s.window {
		maps.DeleteFunc(s.retries, func(_ retryKey, r retryState) bool { return r.claim == nil })
	}
	if s.retries == nil {
		s.retries = map[retryKey]retryState{}
	}
	it.due = due
	s.retries[retryKeyOf(it)] = retryState{it.claim, it.Failures, due}
	s.release(it)
	s.fill()
}

// tick lets go the items that are due.
func (s *scheduler) tick(now time.Time) {
	for len(s.timed) > 0 && !s.timed[0].due.After(now) {
		it := heap.Pop(&s.timed).(*Item)
		it.due = time.Time{}
		if it.early {
			s.leaveEarly(it)
			s.enqueue(it)
		} else {
			s.release(it)
		}
	}
}

func (s *scheduler) leaveEarly(it *Item) {
	it.early = false
	it.claim.early--
	it.claim.earlyBytes -= int(it.size)
}

// drain gives back the claim's items from cutoff on, and those that wait for a
// retry. With the cutoff at c.started, a log's commit point ends up past all
// that was handled.
func (s *scheduler) drain(c *claim, cutoff uint64, now time.Time) {
	c.draining, c.cutoff, s.heldUp = true, cutoff, s.heldUp || c.gathered
	mine := func(it *Item) bool { return it.claim == c }
	waiting, ready := s.waiting.of(c).extract(mine), s.ready.of(c).extract(mine)
	var timed fifo
	s.timed = slices.DeleteFunc(s.timed, func(it *Item) bool {
		leaves := mine(it) && (!it.early || !c.wants(it) || it.due.Sub(now) > shortWait)
		if leaves {
			timed.push(it)
		}
		return leaves
	})
	heap.Init(&s.timed)

	for it := ready.pop(); it != nil; it = ready.pop() {
		s.release(it)
	}
	for it := waiting.pop(); it != nil; it = waiting.pop() {
		s.queued--
		c.queued--
		s.admit(it)
	}
	for it := timed.pop(); it != nil; it = timed.pop() {
		if it.early {
			s.leaveEarly(it)
			c.items--
		} else {
			s.dropChain(it)
		}
	}
	s.fill()
}

// close forgets a claim, with the items that are still running.
func (s *scheduler) close(c *claim) {
	if c.closed {
		return
	}
	s.drain(c, 0, time.Time{})
	s.held -= c.held
	s.bytes -= c.bytes
	c.closed, c.tails = true, nil
	for key, r := range s.retries {
		if r.claim == c {
			r.claim = nil
			s.retries[key] = r
		}
	}
	s.fill()
}

// dropChain gives back an item and all that is behind it in its key.
func (s *scheduler) dropChain(it *Item) {
	c, key := it.claim, it.claim.keyOf(it)
	for it != nil {
		it = s.remove(it)
	}
	if key != "" {
		c.tails[key] = nil
	}
}

func (s *scheduler) remove(it *Item) (successor *Item) {
	c, successor := it.claim, it.successor
	if key := c.keyOf(it); key != "" && successor == nil {
		delete(c.tails, key)
	}
	s.held--
	c.held--
	c.items--
	s.bytes -= int(it.size)
	c.bytes -= int(it.size)
	*it = Item{next: s.free}
	s.free = it
	return successor
}
