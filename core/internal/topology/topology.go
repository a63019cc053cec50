// Package topology declares sources on the broker and records them in the
// catalog, so that every process agrees on their shape.
package topology

import (
	"context"
	"log/slog"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/retry"
)

// LadderTiers is the number of shards of a [names.Delay] queue.
const LadderTiers = 7

// Topology is one bus's view of its namespace.
type Topology struct {
	driver  driver.Driver
	traits  driver.Traits
	shards  int
	verify  bool
	log     *slog.Logger
	catalog catalog

	life      context.Context
	end       context.CancelFunc
	following sync.Once
	follower  sync.WaitGroup
}

// New returns a topology that has not yet asked the broker anything.
func New(d driver.Driver, cfg *driver.Config) *Topology {
	t := &Topology{driver: d, traits: d.Traits(), shards: cfg.Shards, verify: cfg.Verify, log: cfg.Logger}
	t.catalog = catalog{driver: d, records: map[string]Record{}, watchers: map[string]map[*watcher]struct{}{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Close stops following the catalog.
func (t *Topology) Close() {
	t.end()
	t.following.Do(func() {})
	t.follower.Wait()
}

// Refresh reads what is new in the catalog, and tells the watchers.
func (t *Topology) Refresh(ctx context.Context) error { return t.catalog.read(ctx, false) }

// Lookup returns the record of src as of the last read.
func (t *Topology) Lookup(src driver.Source) (Record, bool) { return t.catalog.get(names.Format(src)) }

// Records returns every record as of the last read.
func (t *Topology) Records() []Record { return t.catalog.all() }

// Forget removes src from the catalog.
func (t *Topology) Forget(ctx context.Context, src driver.Source) error {
	return t.catalog.write(ctx, opDelete, Record{Name: names.Format(src)})
}

// Watch calls notify with the record of src, at once if there is one and then
// whenever it changes. notify runs under the catalog's lock, and must not block.
func (t *Topology) Watch(src driver.Source, notify func(Record)) (stop func()) {
	t.following.Do(func() { t.follower.Go(t.follow) })
	return t.catalog.watch(names.Format(src), notify)
}

func (t *Topology) follow() {
	for failures := 0; t.life.Err() == nil; {
		err := t.catalog.read(t.life, failures == 0)
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures == 1 && t.life.Err() == nil {
			t.log.Warn("ferry: cannot read the catalog; retrying", "error", err)
		}
		retry.Sleep(t.life, failures)
	}
}

// wanted is the spec that this process would give src.
func (t *Topology) wanted(src driver.Source) driver.Spec {
	switch role, served := names.RoleOf(src.Destination); role {
	case names.Dead:
		return driver.Spec{Shards: 1}
	case names.Delay:
		return driver.Spec{Shards: LadderTiers}
	case names.High:
		return driver.Spec{Shared: true}
	case names.Retry:
		owner, _ := names.Parse(served) // The engine formatted it.
		return driver.Spec{Shared: true, Owner: owner.Destination}
	}
	return driver.Spec{Shards: t.shards, Shared: true}
}

// SpecOf returns the spec of a recorded source.
func (t *Topology) SpecOf(src driver.Source, r Record) driver.Spec {
	spec := t.wanted(src)
	spec.Shards, spec.Start = r.Shards, r.Start
	if r.Filter != nil {
		spec.Subjects = r.Filter.Subjects
	}
	return spec
}
