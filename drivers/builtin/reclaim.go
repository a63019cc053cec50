package builtin

import (
	"maps"
	"slices"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// saveSoon notes that a group has acks that are not on the disk.
func (k *disk) saveSoon(g *group) {
	if g.dirty.Load() || g.dirty.Swap(true) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.dirty = append(k.dirty, g); len(k.dirty) == 1 {
		k.acksDue.Reset(ackDelay)
	}
}

func (k *disk) saveAcks() error {
	k.mu.Lock()
	dirty := k.dirty
	k.dirty = nil
	k.mu.Unlock()
	if len(dirty) == 0 {
		return k.err()
	}
	return k.write(func(batch store.Batch) {
		for _, g := range dirty {
			d := g.destination
			g.dirty.Store(false)
			d.mu.Lock()
			if d.groups[g.name] == g {
				batch.PutGroup(g.snapshot())
			}
			d.mu.Unlock()
			k.reclaimSoon(d)
		}
	})
}

func (k *disk) reclaimSoon(destinations ...*destination) {
	for _, d := range destinations {
		if len(k.reclaimable) == 0 {
			k.reclaimDue.Reset(reclaimDelay)
		}
		k.reclaimable[d] = struct{}{}
	}
}

func (k *disk) reclaimAll() error {
	destinations := slices.Collect(maps.Keys(k.reclaimable))
	clear(k.reclaimable)
	return k.reclaim(destinations...)
}

// reclaim removes the records that neither a group nor replay needs.
func (k *disk) reclaim(destinations ...*destination) error {
	var stages []func(store.Batch)
	for _, d := range destinations {
		if d.deleted {
			continue
		}
		firsts, worthwhile, err := d.retainedFrom()
		if err != nil {
			return err
		}
		if worthwhile {
			stages = append(stages, func(batch store.Batch) { d.trim(batch, firsts) })
		}
	}
	if len(stages) == 0 {
		return nil
	}
	return k.write(func(batch store.Batch) {
		for _, stage := range stages {
			stage(batch)
		}
	})
}

// retainedFrom returns where each lane may start, and whether a trim may free anything.
func (d *destination) retainedFrom() (firsts []uint64, worthwhile bool, err error) {
	d.mu.Lock()
	d.tick()
	h := d.horizon()
	for _, l := range d.lanes {
		firsts = append(firsts, l.low)
	}
	d.mu.Unlock()
	for i, l := range d.lanes {
		if d.kind == driver.Topic {
			if firsts[i], err = l.search(store.Extent{First: l.First, End: firsts[i]}, h.keeps); err != nil {
				return nil, false, err
			}
		}
		worthwhile = worthwhile || firsts[i] > l.First || l.stragglers
	}
	return firsts, worthwhile, nil
}

// trim saves the groups too, so that none on the disk needs a record that is gone.
func (d *destination) trim(batch store.Batch, firsts []uint64) {
	gone := make([]store.Extent, len(d.lanes))
	d.mu.Lock()
	groups := make([]store.Group, 0, len(d.groups))
	for _, g := range d.groups {
		groups = append(groups, g.snapshot())
	}
	for i, l := range d.lanes {
		gone[i] = store.Extent{First: l.First, End: firsts[i]}
		l.First = firsts[i]
	}
	saved := d.snapshot()
	d.mu.Unlock()

	batch.PutDestination(saved)
	for _, g := range groups {
		batch.PutGroup(g)
	}
	for i, l := range d.lanes {
		if gone[i].First == gone[i].End && !l.stragglers {
			continue
		}
		var keep []uint64
		for _, g := range groups {
			keep = append(keep, g.Cursors[i].Unacked...)
		}
		slices.Sort(keep)
		l.stragglers = batch.Trim(l.id, gone[i], slices.Compact(keep))
	}
}
