package rocketmq

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// topic returns a destination's topic as last seen, and creates nothing.
func (d *rocketMQ) topic(ctx context.Context, to driver.Destination, spec driver.Spec) (*topic, error) {
	if t := d.known(d.names.topic(to)); t != nil {
		return t, nil
	}
	return d.locate(ctx, to, spec, false)
}

func (d *rocketMQ) known(name string) *topic {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.topics[name]
}

// locate looks a destination's topic up anew. It returns a
// [*driver.MissingError] for what is absent, unless it is to create that.
func (d *rocketMQ) locate(ctx context.Context, to driver.Destination, spec driver.Spec, create bool) (*topic, error) {
	name := d.names.topic(to)
	masters, route, err := d.cluster.survey(ctx, name)
	if err != nil {
		return nil, err
	}
	var l layout
	switch {
	case to.Attached:
		l, err = d.attachedLayout(name, masters, route)
	case to.Kind == driver.Reply:
		l, err = d.replyLayout(ctx, masters, route, create)
	default:
		l, err = d.ownLayout(ctx, to, spec, masters, route, create)
	}
	if errors.Is(err, errAbsent) {
		err = &driver.MissingError{Objects: []driver.Object{d.topicObject(to, spec)}}
	}
	if err != nil {
		return nil, err
	}
	t := newTopic(name, l, masters, route)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.topics[name] = t
	return t, nil
}

var errAbsent = errors.New("rocketmq: the topic is absent")

// attachedLayout follows the route, but holds still while a broker is down.
func (d *rocketMQ) attachedLayout(name string, masters []string, route []remoting.Placement) (layout, error) {
	isDown := func(p part) bool { return !slices.Contains(masters, p.Broker) }
	if t := d.known(name); t != nil && slices.ContainsFunc(t.layout.Parts, isDown) {
		return t.layout, nil
	}
	if len(route) == 0 {
		return layout{}, errAbsent
	}
	return adoptLayout(route), nil
}

// replyLayout need not be stable, since a reply address names its queue.
func (d *rocketMQ) replyLayout(ctx context.Context, masters []string, route []remoting.Placement, create bool) (layout, error) {
	l := adoptLayout(route)
	if l.Shards == 0 {
		if _, err := d.cluster.name(); err != nil {
			return l, err
		}
		l = planLayout(d.names.replies, replyQueues, masters)
	}
	return l, d.realize(ctx, d.names.replies, l, masters, route, create)
}

func (d *rocketMQ) ownLayout(ctx context.Context, to driver.Destination, spec driver.Spec, masters []string, route []remoting.Placement, create bool) (layout, error) {
	name := d.names.topic(to)
	err := d.catalog.sync(ctx)
	l, recorded := d.catalog.layout(name)
	if errors.Is(err, driver.ErrNotFound) && len(route) == 0 {
		return l, errAbsent // ReadCatalog reports the catalog's own absence.
	}
	// While the catalog's broker is down, known topics go on working on the others.
	if err != nil && (!recorded || errors.Is(err, driver.ErrRefused) || ctx.Err() != nil) {
		return l, err
	}
	if !recorded {
		wanted := d.queuesFor(to, spec)
		switch l = adoptLayout(route); {
		case !spec.Shared && l.Shards >= wanted:
			l.Shards = wanted
		case spec.Shared && l.Shards > 0:
		case create:
			l = planLayout(name, wanted, masters)
		default:
			return l, errAbsent
		}
		if l, err = d.catalog.proposeLayout(ctx, name, l); err != nil {
			return l, err
		}
	}
	return l, d.realize(ctx, name, l, masters, route, create)
}

// realize makes sure that each broker that is up has its part of a layout.
func (d *rocketMQ) realize(ctx context.Context, name string, l layout, masters []string, route []remoting.Placement, create bool) error {
	d.mu.Lock()
	vanished := d.vanished[name]
	d.mu.Unlock()
	err := each(ctx, l.Parts, func(ctx context.Context, p part) error {
		have, _ := placementOn(route, p.Broker)
		routed := min(have.ReadQueues, have.WriteQueues) >= p.Queues
		switch {
		case !slices.Contains(masters, p.Broker), routed && (!vanished || !create):
			return nil
		case !create:
			return errAbsent
		}
		return d.cluster.on(ctx, p.Broker, func(conn *remoting.Conn) error {
			return conn.PutTopic(ctx, name, max(p.Queues, have.ReadQueues), remoting.Read|remoting.Write)
		})
	})
	if err == nil && create && vanished {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.vanished, name)
	}
	return err
}

// noteFailure has the next Declare create a topic whose route has outlived it.
func (d *rocketMQ) noteFailure(name string, err error) {
	if !errors.Is(err, remoting.ErrNoTopic) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.topics[name] != nil {
		d.vanished[name] = true
	}
}

func (d *rocketMQ) forget(t *topic) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.topics, t.name)
	delete(d.vanished, t.name)
}
