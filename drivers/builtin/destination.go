package builtin

import (
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// destination is a queue or a topic.
type destination struct {
	broker    *Broker
	id        uint64
	namespace *namespace
	address
	shared bool
	// lanes are the shards, and then the records that have none.
	lanes []*lane
	quota *quota

	// mu also guards the lanes, groups, cursors and members.
	mu sync.Mutex
	store.Totals
	deleted   bool
	groups    map[string]*group
	listeners []*listener
	// staged are the lanes with records that await reveal. So do those of
	// forListeners, which keeps their order across lanes.
	staged       []*lane
	forListeners []*driver.Record
	// forgottenAt is the position at which all lanes last applied retention.
	forgottenAt uint64
	// delayed is empty on disk.
	delayed delayedHeap
	alarm   *time.Timer
}

func newDestination(b *Broker, saved store.Destination) *destination {
	d := &destination{
		broker: b, id: saved.ID, namespace: b.namespace(saved.Namespace), address: address{saved.Kind, saved.Name},
		shared: saved.Shared, quota: &quota{limit: int64(b.options.MaxBytes)},
		Totals: saved.Totals, groups: map[string]*group{},
	}
	for i, extent := range saved.Lanes {
		d.lanes = append(d.lanes, &lane{
			destination: d, id: store.Lane{Destination: d.id, Index: i},
			Extent: extent, base: extent.End, low: extent.End, stragglers: extent.First > 0,
		})
	}
	return d
}

func (d *destination) shards() int { return len(d.lanes) - 1 }

func (d *destination) inMemory() bool { return d.broker.disk == nil }

// ends returns the cursors of a group that has nothing to read.
func (d *destination) ends() []store.Cursor {
	cursors := make([]store.Cursor, len(d.lanes))
	for i, l := range d.lanes {
		cursors[i].Next = l.End
	}
	return cursors
}

// snapshot counts staged records in, since it is written together with them.
func (d *destination) snapshot() store.Destination {
	saved := store.Destination{
		ID: d.id, Namespace: d.namespace.name, Name: d.name, Kind: d.kind, Shared: d.shared,
		Totals: d.Totals, Lanes: make([]store.Extent, len(d.lanes)),
	}
	for i, l := range d.lanes {
		saved.Lanes[i] = store.Extent{First: l.First, End: l.stagedEnd()}
	}
	return saved
}

// save persists d, and g unless it is nil.
func (d *destination) save(g *group) error {
	return d.broker.persist(func(batch store.Batch) {
		d.mu.Lock()
		defer d.mu.Unlock()
		batch.PutDestination(d.snapshot())
		if g != nil {
			batch.PutGroup(g.snapshot())
		}
	})
}

// admit stages the records that are due, and passes the others to hold.
func (d *destination) admit(records []*driver.Record, now time.Time, hold func(store.Timer, *driver.Record)) {
	d.Head.Time = max(d.Head.Time, now.UnixNano())
	millis, sooner := now.UnixMilli(), false
	for _, r := range records {
		d.Published++
		// One that is due still lines up behind those that await their release.
		if r.Due <= millis && (d.Delayed == 0 || r.Due < d.NextTimer.Due) {
			d.stage(r)
			continue
		}
		at := store.Timer{Due: r.Due, Sequence: d.Published}
		hold(at, r)
		if d.Delayed++; d.Delayed == 1 || at.Due < d.NextTimer.Due {
			d.NextTimer, sooner = at, true
		}
	}
	if sooner {
		d.setAlarm()
	}
}

// stage puts a record in its lane, where nobody sees it before reveal.
func (d *destination) stage(r *driver.Record) {
	l := d.lanes[d.shards()]
	if r.Shard != driver.AnyShard {
		l = d.lanes[r.Shard]
	}
	if l.stagedEnd() == l.End {
		d.staged = append(d.staged, l)
	}
	size := r.Size()
	l.entries.push(store.Entry{Record: r, Size: size, Stamp: d.Head})
	l.stagedBytes += size
	d.Head.Position += uint64(size)
	if len(d.listeners) > 0 {
		d.forListeners = append(d.forListeners, r)
	}
}

// reveal delivers the staged records.
func (d *destination) reveal() {
	for _, l := range d.staged {
		l.reveal()
	}
	d.staged = d.staged[:0]
	if len(d.forListeners) > 0 {
		for _, l := range d.listeners {
			l.offer(d.forListeners)
		}
		clear(d.forListeners)
		d.forListeners = d.forListeners[:0]
	}
	// Busy lanes push the records of quiet ones out of retention too.
	if d.inMemory() && d.kind == driver.Topic && d.Head.Position-d.forgottenAt > uint64(d.broker.options.RetentionBytes/8) {
		d.forget()
	}
}

// forget applies retention to every lane in memory.
func (d *destination) forget() {
	d.forgottenAt = d.Head.Position
	for _, l := range d.lanes {
		l.forget()
	}
}

// horizon is the oldest stamp that is kept for replay.
type horizon store.Stamp

func (h horizon) keeps(s store.Stamp) bool { return s.Time > h.Time && s.Position >= h.Position }

func (d *destination) horizon() horizon {
	if d.kind == driver.Queue {
		return horizon(d.Head)
	}
	o := &d.broker.options
	return horizon{
		Time:     d.Head.Time - int64(o.Retention),
		Position: d.Head.Position - min(d.Head.Position, uint64(o.RetentionBytes)),
	}
}

// tick moves the destination's clock, which never runs backwards, to the present.
func (d *destination) tick() { d.Head.Time = max(d.Head.Time, time.Now().UnixNano()) }
