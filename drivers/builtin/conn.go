package builtin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

const maxShards = 1024

// conn is a [driver.Driver] for one namespace.
type conn struct {
	broker *Broker
	// root is the namespace of attached names.
	home, root *namespace
	verify     bool
	release    func(context.Context) error
}

func (b *Broker) connect(cfg *driver.Config, release func(context.Context) error) *conn {
	return &conn{broker: b, home: b.namespace(cfg.Namespace), root: b.namespace(""), verify: cfg.Verify, release: release}
}

func (c *conn) Traits() driver.Traits {
	return driver.Traits{Replay: true, Delete: true, MaxDelay: math.MaxInt64, TrySend: c.trySend}
}

func (c *conn) Ping(ctx context.Context) error { return cmp.Or(ctx.Err(), c.broker.err()) }

func (c *conn) Close(ctx context.Context) error { return c.release(ctx) }

// find returns nil for a destination that does not exist.
func (c *conn) find(to driver.Destination) *destination {
	ns := c.home
	if to.Attached {
		ns = c.root
	}
	ns.mu.RLock()
	defer ns.mu.RUnlock()
	return ns.destinations[address{to.Kind, to.Name}]
}

// lock returns the destination of a source, locked, and its group, which is nil
// for a bare topic.
func (c *conn) lock(src driver.Source) (*destination, *group, error) {
	if err := c.broker.err(); err != nil {
		return nil, nil, err
	}
	if d := c.find(src.Destination); d != nil {
		d.mu.Lock()
		if g := d.groups[src.Group]; !d.deleted && (g != nil || !src.Durable()) {
			return d, g, nil
		}
		d.mu.Unlock()
	}
	return nil, nil, c.missing(src)
}

func (c *conn) missing(src driver.Source) error {
	return &driver.MissingError{Objects: c.Objects(src, driver.Spec{})}
}

func (c *conn) Objects(src driver.Source, spec driver.Spec) []driver.Object {
	object := driver.Object{Name: src.Name}
	if spec.Shards > 0 && src.Group == "" && !src.Attached {
		object.Settings = fmt.Sprintf("shards=%d", spec.Shards)
	}
	switch {
	case src == driver.Source{}:
		object.Kind, object.Name = "catalog", cmp.Or(c.home.name, "default")
	case src.Kind == driver.Reply:
		return nil
	case src.Group != "":
		object.Kind, object.Name = "group", src.Name+":"+src.Group
	case src.Kind == driver.Queue:
		object.Kind = "queue"
	default:
		object.Kind = "topic"
	}
	return []driver.Object{object}
}

func (c *conn) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	switch {
	case src.Kind == driver.Reply:
		return spec, c.Ping(ctx)
	case src.Kind != driver.Topic && (src.Kind != driver.Queue || src.Group != ""):
		return spec, invalid("%q is not a queue, a topic or a topic's group", src.Name)
	case spec.Shards < 0 || spec.Shards > maxShards:
		return spec, invalid("a destination has 0 to %d shards, not %d", maxShards, spec.Shards)
	}
	var d *destination
	if err := c.broker.exclusive(ctx, func() (err error) {
		d, err = c.declare(src, spec)
		return err
	}); err != nil {
		return spec, err
	}
	declared := spec
	declared.Shards, declared.Shared = d.shards(), d.shared
	return declared, nil
}

func (c *conn) declare(src driver.Source, spec driver.Spec) (*destination, error) {
	d := c.find(src.Destination)
	created := d == nil
	if created {
		if src.Attached || c.verify {
			objects := c.Objects(driver.Source{Destination: src.Destination}, spec)
			if src.Group != "" && c.verify {
				objects = append(c.Objects(src, spec), objects...)
			}
			return nil, &driver.MissingError{Objects: objects}
		}
		d = newDestination(c.broker, store.Destination{
			ID: rand.Uint64(), Namespace: c.home.name, Name: src.Name, Kind: src.Kind,
			Shared: spec.Shared || spec.Shards == 0, Lanes: make([]store.Extent, spec.Shards+1),
		})
		if owner := c.find(spec.Owner); owner != nil {
			d.quota = owner.quota
		}
	}

	d.mu.Lock()
	var g *group
	if src.Durable() && d.groups[src.Group] == nil {
		if c.verify {
			d.mu.Unlock()
			return nil, c.missing(src)
		}
		g = d.addGroup(src.Group, d.ends())
	}
	d.mu.Unlock()
	if created {
		c.home.add(d)
	}
	if !created && g == nil {
		return d, nil
	}
	return d, d.save(g)
}

func invalid(format string, args ...any) error {
	return driver.Refused(fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...)))
}
