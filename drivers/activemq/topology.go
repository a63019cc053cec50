package activemq

import (
	"context"
	"slices"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

const (
	kindQueue = "queue"
	kindTopic = "topic"
)

func (c *client) Objects(src driver.Source, spec driver.Spec) []driver.Object {
	if src == (driver.Source{}) {
		return []driver.Object{{Kind: kindQueue, Name: c.names.catalog(), Permissions: "read, write"}}
	}
	if src.Kind == driver.Reply {
		return nil
	}
	object := driver.Object{Kind: kindQueue, Permissions: "write to publish, read to subscribe"}
	if !src.Durable() {
		object.Kind = kindTopic
	} else if src.Group != "" {
		object.Permissions = "read"
	}
	var objects []driver.Object
	for _, object.Name = range c.names.layout(src).all(spec) {
		objects = append(objects, object)
	}
	if src.Durable() && !src.Attached && spec.Shards > 1 {
		objects = append(objects, driver.Object{Kind: kindTopic, Name: c.names.presence(src), Permissions: "read and write to subscribe"})
	}
	return objects
}

func (c *client) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	if err := c.names.checkAttached(src); err != nil {
		return spec, err
	}
	if src.Attached {
		spec.Shards = 1
	}
	objects := c.Objects(src, spec)
	switch {
	case len(objects) == 0:
		return spec, nil
	case c.cfg.Verify || src.Attached && src.Group == "":
		return spec, c.control(ctx, func(cn *conn) error { return c.verify(cn, objects) })
	case src.Group != "":
		return spec, c.createGroup(ctx, objects)
	}
	return spec, c.control(ctx, func(cn *conn) error { return c.create(cn, objects) })
}

// verify lists what is absent. Topics besides the main object hold nothing and
// last only until the broker restarts, so their absence alone is no error.
func (c *client) verify(cn *conn, objects []driver.Object) error {
	var missing []driver.Object
	var matters bool
	for i, o := range objects {
		var exists bool
		var err error
		if o.Kind == kindTopic {
			exists, err = c.topicExists(cn, o.Name)
		} else {
			exists, err = cn.exists(queueScheme, composite(o.Name))
		}
		if err != nil {
			return err
		}
		if !exists {
			missing = append(missing, o)
			matters = matters || i == 0 || o.Kind == kindQueue
		}
	}
	if matters {
		return &driver.MissingError{Objects: missing}
	}
	return nil
}

// create attaches to each object, as a producer or else as a consumer, since a
// user may have only one of those rights.
func (c *client) create(cn *conn, objects []driver.Object) error {
	for i, o := range objects {
		address := o.Kind + "://" + o.Name
		err := cn.touchAsSender(address)
		if unauthorized(err) {
			err = cn.touchAsReceiver(address)
		}
		if unauthorized(err) && o.Kind == kindTopic {
			// A subscriber does not need a topic that the broker has forgotten.
			if i > 0 || c.verify(cn, objects[:1]) == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// propertyMarker is set on a marker: an empty message that is no user's.
const propertyMarker = "ferry_marker"

func isMarker(m *amqp.Message) bool {
	return m.ApplicationProperties[propertyMarker] == true
}

// createGroup passes a marker through each new queue. KahaDB records an empty
// queue only at its next checkpoint, so a crash within seconds would lose the
// group, and with it all that is published until the group is declared again.
func (c *client) createGroup(ctx context.Context, objects []driver.Object) error {
	var seen sighting
	err := c.control(ctx, func(cn *conn) (err error) {
		if seen, err = cn.probe(queueScheme, composite(objects[0].Name)); cannotTell(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	// The main queue is last, so that it stands for all of them.
	for _, o := range slices.Backward(objects) {
		if o.Kind == kindQueue && !seen.exists {
			if err := c.passMarker(ctx, queueScheme+o.Name); err != nil {
				return err
			}
		}
	}
	return c.control(ctx, func(cn *conn) error { return c.create(cn, objects) })
}

// passMarker sends a marker and takes it back. A member that gets it first drops it.
func (c *client) passMarker(ctx context.Context, queue string) error {
	err := c.sendOne(ctx, queue, &amqp.Message{Header: durable, ApplicationProperties: map[string]any{propertyMarker: true}})
	if unauthorized(err) {
		return nil // The user may still be able to create the queue by reading it.
	} else if err != nil {
		return err
	}
	return c.control(ctx, func(cn *conn) error {
		_, err := cn.readAll(reading{address: queue, selector: propertyMarker + " = TRUE"}, discard)
		return err
	})
}
