package rocketmq

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

func (d *rocketMQ) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	if err := checkAttached(src); err != nil {
		return spec, err
	}
	t, err := d.locate(ctx, src.Destination, spec, !d.cfg.Verify)
	if missing, ok := errors.AsType[*driver.MissingError](err); ok && d.cfg.Verify && src.Durable() {
		return spec, d.addMissingGroup(ctx, src, missing)
	}
	if err != nil {
		return spec, err
	}
	if spec.Shards != 0 || src.Attached {
		spec.Shards = max(len(t.shards), 1)
	}
	if !src.Durable() {
		return spec, nil
	}
	if err := d.declareGroup(ctx, src, brokersOf(t.queues)); err != nil {
		return spec, err
	}
	switch {
	case src.Attached:
		spec.Start, err = d.attachGroup(ctx, src, spec, t)
	case src.Kind == driver.Topic && spec.Start == "":
		var ends logkit.Cursor
		ends, err = d.ends(ctx, t.queues)
		spec.Start = ends.String()
	}
	return spec, err
}

// addMissingGroup completes the list for a source whose topic is absent.
func (d *rocketMQ) addMissingGroup(ctx context.Context, src driver.Source, missing *driver.MissingError) error {
	masters, err := d.cluster.refresh(ctx)
	if err == nil {
		err = d.declareGroup(ctx, src, masters)
	}
	if group, ok := errors.AsType[*driver.MissingError](err); ok {
		missing.Objects = append(missing.Objects, group.Objects...)
	}
	return missing
}

// declareGroup makes sure that the brokers have a source's group, and keeps the
// settings of one that exists.
func (d *rocketMQ) declareGroup(ctx context.Context, src driver.Source, brokers []string) error {
	group := d.names.group(src)
	return d.onReachable(ctx, brokers, d.cluster.conn, func(ctx context.Context, _ string, conn *remoting.Conn) error {
		if d.cfg.Verify {
			found, err := conn.HasGroup(ctx, group)
			if err == nil && !found {
				err = &driver.MissingError{Objects: []driver.Object{d.groupObject(src)}}
			}
			return err
		}
		_, err := conn.Group(ctx, group)
		if errors.Is(err, remoting.ErrNoGroup) {
			return conn.PutGroup(ctx, remoting.Group{Name: group})
		}
		return err
	})
}

// onReachable runs do on each broker that can be dialed. There must be one.
func (d *rocketMQ) onReachable(ctx context.Context, brokers []string, connect func(context.Context, string) (*remoting.Conn, error),
	do func(context.Context, string, *remoting.Conn) error,
) error {
	down := make([]error, len(brokers))
	err := each(ctx, brokers, func(ctx context.Context, broker string) error {
		conn, err := connect(ctx, broker)
		if errors.Is(err, driver.ErrNotSent) {
			down[slices.Index(brokers, broker)] = err
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		return do(ctx, broker, conn)
	})
	if err != nil || slices.Contains(down, nil) {
		return err
	}
	return errors.Join(down...)
}

// attachGroup commits a start wherever the group has no offset, since no catalog
// will remember it, and returns where the group stands.
func (d *rocketMQ) attachGroup(ctx context.Context, src driver.Source, spec driver.Spec, t *topic) (string, error) {
	known, err := parseCursor(spec.Start)
	if err != nil {
		return "", err
	}
	group := d.names.group(src)
	// Only a new start at the end of a topic needs every broker to be up.
	atEnd := src.Kind == driver.Topic && spec.Start == ""
	queues := slices.DeleteFunc(slices.Clone(t.queues), func(q remoting.Queue) bool {
		_, fixed := known[partitionOf(q)]
		return fixed || !atEnd && !d.cluster.hasMaster(q.BrokerName)
	})
	if atEnd {
		if err := d.awaitIndex(ctx, queues); err != nil {
			return "", err
		}
	}
	starts, err := d.measure(ctx, queues, func(ctx context.Context, conn *remoting.Conn, q remoting.Queue) (start int64, err error) {
		// The start is read first, so that it is not beyond that of a racing Declare.
		if atEnd {
			start, err = conn.End(ctx, q)
		} else {
			start, err = conn.First(ctx, q)
		}
		if err != nil {
			return 0, err
		}
		if offset, found, err := conn.Committed(ctx, group, q); found || err != nil {
			return offset, err
		}
		return start, conn.Commit(ctx, group, q, start)
	})
	maps.Copy(known, starts)
	return known.String(), err
}
