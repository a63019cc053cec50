package builtin

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// fetchBytes is the size at which one fetch stops.
const fetchBytes = 1 << 20

// group is a topic's group, or the consumers of a queue.
type group struct {
	destination *destination
	name        string
	cursors     []*cursor
	members     []*member
	// gap is for the next member to hear of.
	gap error
	// dirty says that the disk has been told to save the group.
	dirty atomic.Bool
}

// cursor is a group's place in a lane. Each offset below next is acked, held by
// a feed, or returned.
type cursor struct {
	group *group
	lane  *lane
	next  uint64
	// returned is what departed feeds held, in order. It goes out first.
	returned []pending
	// ahead is what was last read from the disk.
	ahead store.Run
	// feeds has at most one feed for a shard, and assignee is who should have it.
	feeds    []*feed
	assignee *member
	// waiting are the feeds that are blocked in Fetch, longest first.
	waiting []*feed
	// idle says that the lane lists the cursor as such.
	idle bool
}

// pending is a record that was fetched and not acked. Once returned, the record
// is nil if the disk has it.
type pending struct {
	offset uint64
	record *driver.Record
}

func byOffset(a, b pending) int { return cmp.Compare(a.offset, b.offset) }

func (d *destination) addGroup(name string, saved []store.Cursor) *group {
	g := &group{destination: d, name: name}
	for i, l := range d.lanes {
		c := &cursor{group: g, lane: l, next: saved[i].Next}
		for _, offset := range saved[i].Unacked {
			c.returned = append(c.returned, pending{offset: offset})
		}
		g.cursors = append(g.cursors, c)
		l.cursors = append(l.cursors, c)
		if c.next < l.low {
			l.low, l.atLow = c.next, 0
		}
		if c.next == l.low {
			l.atLow++
		}
	}
	d.groups[name] = g
	return g
}

func (d *destination) removeGroup(g *group) {
	delete(d.groups, g.name)
	for _, c := range g.cursors {
		c.lane.cursors = without(c.lane.cursors, c)
		c.lane.idle = without(c.lane.idle, c)
		c.lane.findLow()
	}
}

func without[T comparable](s []T, v T) []T {
	if i := slices.Index(s, v); i >= 0 {
		return slices.Delete(s, i, i+1)
	}
	return s
}

func (g *group) snapshot() store.Group {
	saved := store.Group{Destination: g.destination.id, Name: g.name, Cursors: make([]store.Cursor, len(g.cursors))}
	for i, c := range g.cursors {
		saved.Cursors[i].Next = c.next
		for _, p := range c.unacked() {
			saved.Cursors[i].Unacked = append(saved.Cursors[i].Unacked, p.offset)
		}
	}
	return saved
}

// unacked returns, in order, all below next that is not acked.
func (c *cursor) unacked() []pending {
	all := slices.Clone(c.returned)
	for _, f := range c.feeds {
		all = f.appendHeld(all)
	}
	slices.SortFunc(all, byOffset)
	return all
}

// available counts the records that a feed could take.
func (c *cursor) available() uint64 { return uint64(len(c.returned)) + c.lane.End - c.next }

// front returns the first available record, which is nil if it must be read
// from the disk.
func (c *cursor) front() pending {
	p := pending{offset: c.next}
	if len(c.returned) > 0 {
		p = c.returned[0]
	}
	if p.record == nil {
		p.record = c.lane.record(p.offset)
	}
	if p.record == nil {
		p.record = c.ahead.At(p.offset)
	}
	return p
}

// take moves available records that are in memory to a feed.
func (c *cursor) take(f *feed, into []driver.Delivery) int {
	start, n, bytes := c.next, 0, 0
	f.mu.Lock()
	for ; n < len(into) && bytes < fetchBytes && c.available() > 0; n++ {
		p := c.front()
		if p.record == nil {
			break
		}
		if len(c.returned) == 0 {
			c.next++
		} else if c.returned = c.returned[1:]; len(c.returned) == 0 {
			c.returned = nil
		}
		into[n] = driver.Delivery{Record: p.record, Receipt: f.hold(p)}
		bytes += p.record.Size()
	}
	f.mu.Unlock()
	if len(c.returned) == 0 && c.ahead.At(c.next) == nil {
		c.ahead = store.Run{}
	}
	if c.next != start {
		c.lane.left(start)
	}
	return n
}

// handOut splits what is available among the waiting feeds, and wakes them. It
// fills their buffers itself, so the first to run cannot take another's share.
func (c *cursor) handOut() {
	served := 0
	for ; served < len(c.waiting) && c.available() > 0; served++ {
		f, feeds := c.waiting[served], uint64(len(c.waiting)-served)
		share := min((c.available()+feeds-1)/feeds, uint64(len(f.into)))
		n := c.take(f, f.into[:share])
		f.into = nil
		f.filled <- n
	}
	c.waiting = slices.Delete(c.waiting, 0, served)
}

// takeBack ends a feed, and offers what it held to the others.
func (c *cursor) takeBack(f *feed) {
	c.feeds = without(c.feeds, f)
	c.returned = f.appendHeld(c.returned)
	slices.SortFunc(c.returned, byOffset)
	c.handOut()
	if len(c.feeds) == 0 && !c.lane.destination.inMemory() {
		c.ahead = store.Run{}
		for i := range c.returned {
			c.returned[i].record = nil
		}
	}
}
