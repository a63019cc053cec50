package builtin

import (
	"context"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// feed is one member's claim on a lane.
type feed struct {
	cursor *cursor
	member *member
	revoke context.CancelFunc

	// into is the buffer of a Fetch that waits. Whoever fills it sets it to nil,
	// under the destination's lock, and sends the count to filled.
	into   []driver.Delivery
	filled chan int

	// mu is the feed's own, so that acks do not contend with publishers. It is
	// taken after the destination's.
	mu sync.Mutex
	// A receipt is the index of a slot and, above it, how often that was used.
	// An ack thus costs the same in any order.
	slots []slot
	free  []uint32
}

type slot struct {
	pending
	uses uint32
}

func (f *feed) hold(p pending) (receipt uint64) {
	if len(f.free) == 0 {
		f.free = append(f.free, uint32(len(f.slots)))
		f.slots = append(f.slots, slot{})
	}
	index := f.free[len(f.free)-1]
	f.free = f.free[:len(f.free)-1]
	s := &f.slots[index]
	s.pending = p
	s.uses++
	return uint64(s.uses)<<32 | uint64(index)
}

func (f *feed) appendHeld(to []pending) []pending {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.slots {
		if s.record != nil {
			to = append(to, s.pending)
		}
	}
	return to
}

func (f *feed) Ack(receipt uint64) {
	if f.member.lost.Err() != nil {
		return
	}
	index, uses := uint32(receipt), uint32(receipt>>32)
	f.mu.Lock()
	if uint64(index) < uint64(len(f.slots)) {
		if s := &f.slots[index]; s.uses == uses && s.record != nil {
			s.record = nil
			f.free = append(f.free, index)
		}
	}
	f.mu.Unlock()
	if g := f.cursor.group; !g.destination.inMemory() {
		g.destination.broker.disk.saveSoon(g)
	}
}

func (f *feed) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	c := f.cursor
	d := c.lane.destination
	for len(into) > 0 {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		d.mu.Lock()
		if c.available() == 0 {
			if n := f.await(ctx, into); n > 0 {
				return n, nil
			}
			continue
		}
		n := c.take(f, into)
		if n == 0 {
			if err := c.readAhead(len(into)); err != nil {
				d.mu.Unlock()
				f.member.lose(err)
				return 0, err
			}
			n = c.take(f, into)
		}
		d.mu.Unlock()
		if n > 0 {
			return n, nil
		}
	}
	return 0, nil
}

// await releases the destination's lock, and waits for [cursor.handOut].
func (f *feed) await(ctx context.Context, into []driver.Delivery) int {
	c := f.cursor
	d := c.lane.destination
	f.into = into
	c.waiting = append(c.waiting, f)
	if !c.idle {
		c.idle = true
		c.lane.idle = append(c.lane.idle, c)
	}
	d.mu.Unlock()
	select {
	case n := <-f.filled:
		return n
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.into == nil {
		return <-f.filled
	}
	f.into = nil
	c.waiting = without(c.waiting, f)
	return 0
}

// readAhead brings the first available record in from the disk, and releases
// the destination's lock meanwhile.
func (c *cursor) readAhead(want int) error {
	d, offset := c.lane.destination, c.front().offset
	d.mu.Unlock()
	run, err := d.broker.disk.read(c.lane, offset, want)
	d.mu.Lock()
	switch {
	case err != nil:
		return err
	case run.At(offset) != nil:
		c.ahead = run
	case c.available() > 0 && c.front().offset == offset:
		// Otherwise another member has settled it since, and it may well be gone.
		return d.broker.disk.fail(c.lane.errLacks(offset))
	}
	return nil
}
