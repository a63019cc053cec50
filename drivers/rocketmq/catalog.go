package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// The kinds of entry.
const (
	kindEngine  = "engine"  // Data is for ReadCatalog.
	kindLayout  = "layout"  // Name is a topic. The first since its deletion wins.
	kindDeleted = "deleted" // Name is a topic.
	kindPurged  = "purged"  // Name is a group.
	kindMoved   = "moved"   // Name is a group, whose last purge no longer counts.
)

type entry struct {
	ID     string  `json:"id"`
	Kind   string  `json:"kind"`
	Name   string  `json:"name,omitempty"`
	Data   []byte  `json:"data,omitempty"`
	Layout *layout `json:"layout,omitempty"`
	// Stored is when the broker stored the entry, in Unix milliseconds.
	Stored int64 `json:"stored,omitempty"`
}

// catalog is the engine's entries and the driver's own, in one order.
//
// A topic of one queue gives that order, with no lock for a dead process to
// hold, and wakes readers. Since messages expire, the list is copied to the
// settings of a subscription group, which do not. See journal.go and archive.go.
type catalog struct {
	cluster *cluster
	name    string
	cfg     *driver.Config

	opening, archiving turn

	mu sync.Mutex
	// home is the broker that has the topic, once the archive has been read.
	home string
	// next is the offset of the first message that has not been read.
	next int64
	// audited is when the archive was last known to be whole.
	audited time.Time
	catalogState
}

// catalogState is what the entries add up to.
type catalogState struct {
	entries []entry
	seen    map[string]bool
	engine  [][]byte
	layouts map[string]layout
	// deleted is when each topic was last deleted.
	deleted map[string]time.Time
	// recreated, by topic, and purged, by group, are cutoffs. See timers.go.
	recreated, purged map[string]int64
}

func newCatalog(c *cluster, name string, cfg *driver.Config) *catalog {
	return &catalog{
		cluster: c, name: name, cfg: cfg, opening: make(turn, 1), archiving: make(turn, 1), catalogState: newCatalogState(),
	}
}

func newCatalogState() catalogState {
	return catalogState{
		seen: map[string]bool{}, layouts: map[string]layout{},
		deleted: map[string]time.Time{}, recreated: map[string]int64{}, purged: map[string]int64{},
	}
}

func (s *catalogState) apply(e entry) {
	if s.seen[e.ID] {
		return
	}
	s.seen[e.ID] = true
	s.entries = append(s.entries, e)
	switch e.Kind {
	case kindEngine:
		s.engine = append(s.engine, e.Data)
	case kindLayout:
		if _, taken := s.layouts[e.Name]; !taken && e.Layout.valid() {
			s.layouts[e.Name] = *e.Layout
			if deleted, ok := s.deleted[e.Name]; ok {
				s.recreated[e.Name] = cutoffAt(min(e.Stored, settledAfter(deleted).UnixMilli()))
			}
		}
	case kindDeleted:
		delete(s.layouts, e.Name)
		s.deleted[e.Name] = time.UnixMilli(e.Stored)
	case kindPurged:
		s.purged[e.Name] = cutoffAt(e.Stored)
	case kindMoved:
		delete(s.purged, e.Name)
	}
}

func (l *layout) valid() bool {
	const maxQueues = 1 << 16
	return l != nil && l.Shards > 0 && len(l.Parts) > 0 &&
		!slices.ContainsFunc(l.Parts, func(p part) bool { return p.Queues < 1 || p.Queues > maxQueues })
}

// reset forgets a catalog that has been deleted.
func (c *catalog) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.home, c.next, c.catalogState = "", 0, newCatalogState()
}

func (c *catalog) layout(topic string) (layout, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, ok := c.layouts[topic]
	return l, ok
}

// proposeLayout returns the topic's layout, which is l unless another came first.
func (c *catalog) proposeLayout(ctx context.Context, topic string, l layout) (layout, error) {
	c.mu.Lock()
	deleted := c.deleted[topic]
	c.mu.Unlock()
	if err := awaitSettled(ctx, deleted); err != nil {
		return l, err
	}
	if err := c.append(ctx, entry{Kind: kindLayout, Name: topic, Layout: &l}); err != nil {
		return l, err
	}
	l, ok := c.layout(topic)
	if !ok {
		return l, driver.NotSent(fmt.Errorf("rocketmq: topic %q was deleted while it was being created", topic))
	}
	return l, nil
}

// voidBefore returns the time before which a group's timer messages are void.
func (c *catalog) voidBefore(topic, group string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(c.recreated[topic], c.purged[group])
}

func (c *catalog) engineEntries() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.engine)
}

func (d *rocketMQ) AppendCatalog(ctx context.Context, data []byte) error {
	return d.catalog.append(ctx, entry{Kind: kindEngine, Data: data})
}

func (d *rocketMQ) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	c := d.catalog
	err := c.sync(ctx)
	if err == nil && len(c.engineEntries()) <= beyond {
		err = c.await(ctx, beyond)
	}
	if err != nil {
		return nil, err
	}
	// A reader that cannot mend the archive can still do its own work.
	if err := c.audit(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, driver.ErrRefused) {
		d.cfg.Logger.Warn("cannot check the archive of the catalog", "error", err)
	}
	return c.engineEntries(), nil
}
