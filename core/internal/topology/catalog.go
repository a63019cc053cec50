package topology

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

const catalogFormat = 1

// Filter is what a group selects. The zero value selects everything.
type Filter struct {
	// Subjects are sorted and distinct.
	Subjects []string `json:"subjects,omitempty"`
	Where    string   `json:"where,omitempty"`
}

// Equal reports whether f and g are written alike.
func (f Filter) Equal(g Filter) bool {
	return f.Where == g.Where && slices.Equal(f.Subjects, g.Subjects)
}

// Record is what the catalog holds for one source.
type Record struct {
	Name    string `json:"name"`
	Shards  int    `json:"shards,omitempty"`
	Start   string `json:"start,omitempty"`
	Created int64  `json:"created,omitempty"`
	// Filter is nil until a group has had a subscriber.
	Filter *Filter `json:"filter,omitempty"`
}

// An entry is one change to the catalog. Every reader applies the entries in
// the broker's order, which is what makes the first writer win.
type entry struct {
	Format int `json:"format"`
	Op     op  `json:"op"`
	Record
}

type op string

const (
	opCreate        op = "create"
	opFirstFilter   op = "filter"
	opReplaceFilter op = "refilter"
	opDelete        op = "delete"
)

// catalog is this process's copy of the records.
type catalog struct {
	driver driver.Driver

	mu       sync.Mutex
	applied  int
	last     []byte
	records  map[string]Record
	watchers map[string]map[*watcher]struct{}
}

type watcher struct{ notify func(Record) }

func (c *catalog) get(name string) (Record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.records[name]
	return r, ok
}

func (c *catalog) all() []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.records))
}

func (c *catalog) write(ctx context.Context, change op, r Record) error {
	data, err := json.Marshal(entry{catalogFormat, change, r})
	if err != nil {
		return err
	}
	if err := c.driver.AppendCatalog(ctx, data); err != nil {
		return err
	}
	return c.read(ctx, false)
}

// read brings the copy up to date, if asked after waiting for news.
func (c *catalog) read(ctx context.Context, wait bool) error {
	c.mu.Lock()
	seen, last := c.applied, c.last
	c.mu.Unlock()
	beyond := -1
	if wait {
		beyond = seen
	}
	entries, err := c.driver.ReadCatalog(ctx, beyond)
	if err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	wiped := len(entries) < seen || seen > 0 && !bytes.Equal(entries[seen-1], last)
	if wiped && c.applied == seen {
		c.applied, c.last = 0, nil
		clear(c.records)
	}
	changed := map[string]struct{}{}
	defer c.announce(changed)
	for ; c.applied < len(entries); c.applied++ {
		name, err := c.apply(entries[c.applied])
		if err != nil {
			return err
		}
		c.last, changed[name] = entries[c.applied], struct{}{}
	}
	return nil
}

func (c *catalog) apply(data []byte) (name string, err error) {
	var e entry
	// A stray message from some other client must not stop every service.
	readable := json.Unmarshal(data, &e) == nil
	if e.Format > catalogFormat {
		return "", driver.Refused(fmt.Errorf("the catalog has format %d and this program knows %d: upgrade Ferry", e.Format, catalogFormat))
	}
	if !readable || e.Format != catalogFormat || e.Shards < 0 {
		return "", nil
	}
	r, exists := c.records[e.Name]
	switch {
	case e.Op == opCreate && !exists:
		c.records[e.Name] = e.Record
	case e.Op == opDelete:
		delete(c.records, e.Name)
	case exists && (e.Op == opReplaceFilter || r.Filter == nil):
		r.Filter = e.Filter
		c.records[e.Name] = r
	}
	return e.Name, nil
}

func (c *catalog) announce(changed map[string]struct{}) {
	for name := range changed {
		if r, ok := c.records[name]; ok {
			for w := range c.watchers[name] {
				w.notify(r)
			}
		}
	}
}

func (c *catalog) watch(name string, notify func(Record)) (stop func()) {
	w := &watcher{notify}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchers[name] == nil {
		c.watchers[name] = map[*watcher]struct{}{}
	}
	c.watchers[name][w] = struct{}{}
	if r, ok := c.records[name]; ok {
		notify(r)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.watchers[name], w); len(c.watchers[name]) == 0 {
			delete(c.watchers, name)
		}
	}
}
