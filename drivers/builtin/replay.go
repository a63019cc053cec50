package builtin

import (
	"context"
	"errors"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

var errBeyondRetention = errors.New("the group was moved to a position from which messages are no longer retained")

// formatCursor writes the destination's ID and each lane's first unacked offset.
func (d *destination) formatCursor(cursors []store.Cursor) string {
	text := strconv.AppendUint(nil, d.id, 36)
	for _, c := range cursors {
		if len(c.Unacked) > 0 {
			c.Next = c.Unacked[0]
		}
		text = strconv.AppendUint(append(text, '.'), c.Next, 10)
	}
	return string(text)
}

func (d *destination) parseCursor(text string) ([]uint64, error) {
	parts := strings.SplitN(text, ".", len(d.lanes)+1)
	valid := len(parts) == len(d.lanes)+1 && parts[0] == strconv.FormatUint(d.id, 36)
	offsets := make([]uint64, len(d.lanes))
	for i := 0; valid && i < len(offsets); i++ {
		offset, err := strconv.ParseUint(parts[i+1], 10, 64)
		offsets[i], valid = offset, err == nil && offset <= d.lanes[i].End
	}
	if !valid {
		return nil, invalid("%.80q is not a cursor of the topic %q", text, d.name)
	}
	return offsets, nil
}

func (c *conn) Seek(ctx context.Context, src driver.Source, _ driver.Spec, to driver.Position) error {
	if src.Group == "" {
		return invalid("only a topic's group can be moved, and %q is none", src.Name)
	}
	return c.broker.exclusive(ctx, func() error {
		if d := c.find(src.Destination); d != nil && !d.inMemory() {
			if err := c.broker.disk.reclaim(d); err != nil {
				return err
			}
		}
		d, g, err := c.lockUnused(src)
		if err != nil {
			return err
		}
		err = g.seek(to)
		d.mu.Unlock()
		if err != nil {
			return err
		}
		if !d.inMemory() {
			c.broker.disk.reclaimSoon(d)
		}
		return d.save(g)
	})
}

func (g *group) seek(to driver.Position) error {
	d := g.destination
	if d.inMemory() {
		d.tick()
		d.forget()
	}
	offsets, err := d.locate(to)
	if err != nil {
		return err
	}
	g.gap = nil
	for i, c := range g.cursors {
		target, first := offsets[i], c.lane.First
		// The group's own unacked records may be older than all that is retained.
		c.returned = slices.DeleteFunc(c.returned, func(p pending) bool { return p.offset < target || p.offset >= first })
		if to.Cursor != "" && target+uint64(len(c.returned)) < first {
			g.gap = errBeyondRetention
		}
		c.next = max(target, first)
		c.lane.findLow()
	}
	return nil
}

// locate returns the offset of a position in each lane, which may be below First.
func (d *destination) locate(to driver.Position) ([]uint64, error) {
	if to.Cursor != "" {
		return d.parseCursor(to.Cursor)
	}
	offsets := make([]uint64, len(d.lanes))
	if to.Time.IsZero() {
		return offsets, nil
	}
	passes := func(s store.Stamp) bool { return !time.Unix(0, s.Time).Before(to.Time) }
	for i, l := range d.lanes {
		offset, err := l.search(l.Extent, passes)
		if err != nil {
			return nil, err
		}
		// If all that is retained is late enough, older records may be too.
		if offset > l.First || !passes(d.Head) {
			offsets[i] = offset
		}
	}
	return offsets, nil
}

func (l *lane) search(within store.Extent, passes func(store.Stamp) bool) (uint64, error) {
	if disk := l.destination.broker.disk; disk != nil {
		offset, err := disk.store.Search(l.id, within, passes)
		if err != nil {
			return 0, disk.fail(err)
		}
		return offset, nil
	}
	i := sort.Search(int(within.End-within.First), func(i int) bool { return passes(l.entry(within.First + uint64(i)).Stamp) })
	return within.First + uint64(i), nil
}
