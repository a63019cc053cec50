package builtin

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// peekBatch is how many records Peek takes at a time.
const peekBatch = 128

func (c *conn) Inspect(ctx context.Context, src driver.Source, _ driver.Spec) (driver.Stats, error) {
	if err := ctx.Err(); err != nil {
		return driver.Stats{}, err
	}
	d, g, err := c.lock(src)
	if err != nil {
		return driver.Stats{}, err
	}
	defer d.mu.Unlock()
	stats := driver.Stats{Published: int64(d.Published)}
	if g == nil {
		// A backlog belongs to a group.
		stats.Backlog, stats.Consumers, stats.Cursor = driver.Unknown, int64(len(d.listeners)), d.formatCursor(d.ends())
		return stats, nil
	}
	stats.Consumers = int64(len(g.members))
	cursors := g.snapshot().Cursors
	for i, c := range cursors {
		stats.Backlog += int64(d.lanes[i].End-c.Next) + int64(len(c.Unacked))
	}
	if d.kind == driver.Queue {
		stats.Backlog += int64(d.Delayed)
	} else {
		stats.Cursor = d.formatCursor(cursors)
	}
	return stats, nil
}

func (c *conn) Peek(ctx context.Context, src driver.Source, _ driver.Spec, visit func(*driver.Record) bool) error {
	d, g, err := c.lock(src)
	if err != nil {
		return err
	}
	d.mu.Unlock()
	if g == nil {
		return invalid("nothing waits in the topic %q itself", src.Name)
	}
	for _, cursor := range g.cursors {
		if more, err := cursor.peek(ctx, visit); err != nil || !more {
			return err
		}
	}
	return nil
}

// peek visits what is unsettled now, but for what is reclaimed meanwhile.
func (c *cursor) peek(ctx context.Context, visit func(*driver.Record) bool) (more bool, err error) {
	l, d := c.lane, c.lane.destination
	d.mu.Lock()
	unacked, next, end := c.unacked(), c.next, l.End
	d.mu.Unlock()
	var run store.Run
	for len(unacked) > 0 || next < end {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		p := pending{offset: next}
		if len(unacked) > 0 {
			p, unacked = unacked[0], unacked[1:]
		} else {
			next++
		}
		if p.record == nil {
			if run.At(p.offset) == nil {
				if run, err = l.read(p.offset); err != nil {
					return false, err
				}
				next = max(next, min(run.First, end))
			}
			p.record = run.At(p.offset)
		}
		if p.record != nil && !visit(p.record) {
			return false, nil
		}
	}
	return true, nil
}

// read returns records from an offset on. If that has been reclaimed, the run
// is empty, and starts where the lane does.
func (l *lane) read(offset uint64) (run store.Run, err error) {
	d := l.destination
	if !d.inMemory() {
		if run, err = d.broker.disk.read(l, offset, peekBatch); err != nil || run.At(offset) != nil {
			return run, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.deleted:
		return store.Run{First: l.End}, nil
	case offset < l.First:
		return store.Run{First: l.First}, nil
	case !d.inMemory():
		return store.Run{}, d.broker.disk.fail(l.errLacks(offset))
	}
	run.First = offset
	for ; offset < l.End && len(run.Records) < peekBatch; offset++ {
		run.Records = append(run.Records, l.record(offset))
	}
	return run, nil
}

// lockUnused is [conn.lock] for a source that must have no members.
func (c *conn) lockUnused(src driver.Source) (*destination, *group, error) {
	d, g, err := c.lock(src)
	switch {
	case err != nil:
		return nil, nil, err
	case g != nil && len(g.members) > 0:
		err = fmt.Errorf("%w: %q has %d consumers", driver.ErrInUse, c.Objects(src, driver.Spec{})[0].Name, len(g.members))
	case g == nil && len(d.groups)+len(d.listeners) > 0:
		err = fmt.Errorf("%w: %q has %d groups and %d live subscribers", driver.ErrInUse, d.name, len(d.groups), len(d.listeners))
	default:
		return d, g, nil
	}
	d.mu.Unlock()
	return nil, nil, err
}

func (c *conn) Purge(ctx context.Context, src driver.Source, _ driver.Spec) error {
	if !src.Durable() {
		return invalid("nothing waits in the topic %q itself", src.Name)
	}
	return c.broker.exclusive(ctx, func() error {
		d, g, err := c.lockUnused(src)
		if err != nil {
			return err
		}
		g.gap = nil
		for _, c := range g.cursors {
			c.next, c.returned = c.lane.End, nil
			c.lane.findLow()
		}
		if d.kind == driver.Queue {
			d.dropDelayed()
		}
		saved, savedGroup := d.snapshot(), g.snapshot()
		d.mu.Unlock()
		return c.broker.persist(func(batch store.Batch) {
			if d.kind == driver.Queue {
				batch.DeleteAllDelayed(d.id)
			}
			batch.PutDestination(saved)
			batch.PutGroup(savedGroup)
			c.broker.disk.reclaimSoon(d)
		})
	})
}

func (c *conn) Delete(ctx context.Context, src driver.Source, _ driver.Spec) error {
	if src == (driver.Source{}) {
		return c.broker.exclusive(ctx, c.deleteCatalog)
	}
	return c.broker.exclusive(ctx, func() error {
		d, g, err := c.lockUnused(src)
		if errors.Is(err, driver.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if g != nil {
			d.removeGroup(g)
		}
		if d.deleted = src.Group == ""; d.deleted {
			d.dropDelayed()
			d.namespace.remove(d)
		}
		d.mu.Unlock()
		return c.broker.persist(func(batch store.Batch) {
			if g != nil {
				batch.DeleteGroup(d.id, g.name)
			}
			if d.deleted {
				batch.DeleteDestination(d.id)
			}
			c.broker.disk.reclaimSoon(d)
		})
	})
}
