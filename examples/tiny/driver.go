// Package tiny is a whole driver, written as one outside Ferry would be: with
// public packages only. It registers tiny://, and passes the conformance suite.
//
// Its broker is a few slices in this process, with no bound on their size. It
// has no timers, retries, dead letters or filters: the engine supplies those.
// docs/drivers.md explains it.
package tiny

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/core/driver"
)

func init() {
	driver.Register("tiny", driver.Scheme{Open: func(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
		return conn{cfg}, ctx.Err()
	}})
}

// conn is the [driver.Driver] of one bus.
type conn struct{ cfg *driver.Config }

// locate returns the namespace of a source, locked, and the source as that knows
// it. What is attached, and a reply address, is outside any namespace.
func (c conn) locate(src driver.Source) (*namespace, driver.Source) {
	if src.Attached || src.Kind == driver.Reply {
		src.Attached = false
		return lock(""), src
	}
	return lock(c.cfg.Namespace), src
}

func (c conn) Traits() driver.Traits { return driver.Traits{} }

func (c conn) Objects(src driver.Source, _ driver.Spec) []driver.Object {
	switch {
	case src == driver.Source{}:
		return []driver.Object{{Kind: "catalog", Name: c.cfg.Namespace}}
	case src.Group != "":
		return []driver.Object{{Kind: "group", Name: src.Name + ":" + src.Group}}
	case src.Kind == driver.Topic:
		return []driver.Object{{Kind: "topic", Name: src.Name}}
	}
	return []driver.Object{{Kind: "queue", Name: src.Name}}
}

func (c conn) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	ns, own := c.locate(src)
	defer ns.Unlock()
	groups := ns.queues[own.Destination]
	absent := groups == nil || src.Durable() && groups[src.Group] == nil
	if c.cfg.Verify && absent || src.Attached && groups == nil {
		return spec, &driver.MissingError{Objects: c.Objects(src, spec)}
	}
	ns.declare(own.Destination)
	if src.Durable() {
		ns.queue(own)
	}
	if src.Attached {
		spec.Shards = 1
	}
	return spec, ctx.Err()
}

func (c conn) Send(_ context.Context, to driver.Destination, _ driver.Spec, records []*driver.Record) error {
	ns, own := c.locate(driver.Source{Destination: to})
	defer ns.Unlock()
	ns.store(own.Destination, records...)
	return nil
}

func (c conn) AppendCatalog(_ context.Context, entry []byte) error {
	ns := lock(c.cfg.Namespace)
	defer ns.Unlock()
	ns.catalog = append(ns.catalog, slices.Clone(entry))
	ns.changed.Broadcast()
	return nil
}

func (c conn) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	ns := lock(c.cfg.Namespace)
	defer ns.Unlock()
	if c.cfg.Verify && ns.catalog == nil {
		return nil, &driver.MissingError{Objects: c.Objects(driver.Source{}, driver.Spec{})}
	}
	err := ns.wait(ctx, func() bool { return len(ns.catalog) > beyond })
	return ns.catalog, err
}

func (c conn) Inspect(_ context.Context, src driver.Source, _ driver.Spec) (driver.Stats, error) {
	ns, own := c.locate(src)
	defer ns.Unlock()
	stats := driver.Stats{Backlog: driver.Unknown, Consumers: driver.Unknown, Published: driver.Unknown}
	if q := ns.queues[own.Destination][src.Group]; q != nil {
		stats.Backlog, stats.Consumers = int64(len(q.entries)), int64(q.members)
	}
	return stats, nil
}

func (c conn) Peek(_ context.Context, src driver.Source, _ driver.Spec, visit func(*driver.Record) bool) error {
	ns, own := c.locate(src)
	entries := slices.Clone(ns.queue(own).entries)
	ns.Unlock()
	for _, e := range entries {
		if !visit(e.record) {
			break
		}
	}
	return nil
}

func (c conn) Purge(_ context.Context, src driver.Source, _ driver.Spec) error {
	ns, own := c.locate(src)
	defer ns.Unlock()
	ns.queue(own).entries = nil
	return nil
}

func (c conn) Seek(context.Context, driver.Source, driver.Spec, driver.Position) error {
	return errors.ErrUnsupported
}

func (c conn) Delete(context.Context, driver.Source, driver.Spec) error { return errors.ErrUnsupported }

func (c conn) Ping(ctx context.Context) error { return ctx.Err() }

func (c conn) Close(context.Context) error { return nil }
