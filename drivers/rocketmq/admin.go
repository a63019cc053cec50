package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

func (d *rocketMQ) Inspect(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Stats, error) {
	stats := driver.Stats{Backlog: driver.Unknown, Consumers: driver.Unknown}
	t, err := d.locate(ctx, src.Destination, spec, false)
	if err != nil {
		return stats, err
	}
	var positions logkit.Cursor
	if src.Durable() {
		if stats.Consumers, err = d.countMembers(ctx, src, t); err != nil {
			return stats, err
		}
		if positions, err = d.positions(ctx, src, spec, t); err != nil {
			return stats, err
		}
		stats.Backlog = 0
	}
	ends, err := d.ends(ctx, t.queues)
	for partition, end := range ends {
		stats.Published += end
		if src.Durable() {
			stats.Backlog += max(end-positions[partition], 0)
		}
	}
	if stats.Cursor = positions.String(); !src.Durable() {
		stats.Cursor = ends.String()
	}
	return stats, err
}

// positions returns the offset of the first message that waits in each queue.
func (d *rocketMQ) positions(ctx context.Context, src driver.Source, spec driver.Spec, t *topic) (logkit.Cursor, error) {
	start, err := parseCursor(spec.Start)
	if err != nil {
		return nil, err
	}
	position := resume(d.names.group(src), start)
	return d.measure(ctx, t.queues, func(ctx context.Context, conn *remoting.Conn, q remoting.Queue) (int64, error) {
		offset, err := position(ctx, conn, q)
		if err != nil {
			return 0, err
		}
		first, err := conn.First(ctx, q)
		return max(offset, first), err
	})
}

func (d *rocketMQ) countMembers(ctx context.Context, src driver.Source, t *topic) (int64, error) {
	var mu sync.Mutex
	var all []string
	err := each(ctx, brokersOf(t.queues), func(ctx context.Context, broker string) error {
		return d.cluster.on(ctx, broker, func(conn *remoting.Conn) error {
			clients, err := conn.Members(ctx, d.names.group(src))
			mu.Lock()
			defer mu.Unlock()
			all = append(all, clients...)
			return err
		})
	})
	return int64(len(onTopic(all, t.name))), err
}

func (d *rocketMQ) Peek(ctx context.Context, src driver.Source, spec driver.Spec, visit func(*driver.Record) bool) error {
	t, err := d.locate(ctx, src.Destination, spec, false)
	if err != nil {
		return err
	}
	from, err := d.positions(ctx, src, spec, t)
	if err != nil {
		return err
	}
	ends, err := d.ends(ctx, t.queues)
	if err != nil {
		return err
	}
	group := d.names.group(src)
	voidBefore := d.catalog.voidBefore(t.name, group)
	for _, q := range t.queues {
		conn, err := d.cluster.conn(ctx, q.BrokerName)
		if err != nil {
			return err
		}
		end := ends[partitionOf(q)]
		for pull := (remoting.Pull{Group: readerGroup, Queue: q, Offset: from[partitionOf(q)], Limit: pageLimit}); pull.Offset < end; {
			page, err := conn.Pull(pull).Wait(ctx)
			if err != nil {
				return err
			}
			for rest := page.Messages; len(rest) > 0; {
				var m remoting.Message
				if m, rest, err = remoting.CutMessage(rest); err != nil {
					return err
				}
				if in := decode(&m, d.cfg.MaxBody, true); m.Offset < end && !in.void(voidBefore) && !visit(in.record) {
					return nil
				}
			}
			if page.Next <= pull.Offset {
				break
			}
			pull.Offset = page.Next
		}
	}
	return nil
}

// unused returns the topic of a source that has no members.
func (d *rocketMQ) unused(ctx context.Context, src driver.Source, spec driver.Spec) (*topic, error) {
	t, err := d.locate(ctx, src.Destination, spec, false)
	if err != nil || !src.Durable() {
		return t, err
	}
	members, err := d.countMembers(ctx, src, t)
	if err == nil && members > 0 {
		err = fmt.Errorf("%w: group %q has %d members", driver.ErrInUse, d.names.group(src), members)
	}
	return t, err
}

func (d *rocketMQ) Purge(ctx context.Context, src driver.Source, spec driver.Spec) error {
	t, err := d.unused(ctx, src, spec)
	if err != nil {
		return err
	}
	// The engine's queues that are not shared have no timers.
	if !src.Attached && spec.Shared {
		if err := awaitSettled(ctx, time.Now()); err != nil {
			return err
		}
		if err := d.catalog.append(ctx, entry{Kind: kindPurged, Name: d.names.group(src)}); err != nil {
			return err
		}
	}
	return d.move(ctx, src, t, endOf)
}

func (d *rocketMQ) Seek(ctx context.Context, src driver.Source, spec driver.Spec, to driver.Position) error {
	cursor, err := parseCursor(to.Cursor)
	if err != nil {
		return err
	}
	t, err := d.unused(ctx, src, spec)
	if err != nil {
		return err
	}
	for partition := range cursor {
		if !slices.ContainsFunc(t.queues, func(q remoting.Queue) bool { return partitionOf(q) == partition }) {
			return driver.Refused(fmt.Errorf("%w cursor: it names a queue that topic %q does not have", driver.ErrInvalid, t.name))
		}
	}
	if group := d.names.group(src); d.catalog.voidBefore("", group) > 0 {
		if err := d.catalog.append(ctx, entry{Kind: kindMoved, Name: group}); err != nil {
			return err
		}
	}
	return d.move(ctx, src, t, func(ctx context.Context, conn *remoting.Conn, q remoting.Queue) (int64, error) {
		end, err := conn.End(ctx, q)
		offset, named := cursor[partitionOf(q)]
		switch {
		case err != nil:
		case named:
		case to.Cursor == "" && !to.Time.IsZero():
			offset, err = conn.OffsetAt(ctx, q, to.Time)
		default:
			offset, err = conn.First(ctx, q)
		}
		return min(max(offset, 0), end), err
	})
}

// move finds all the offsets before it commits any.
func (d *rocketMQ) move(ctx context.Context, src driver.Source, t *topic, to gauge) error {
	if err := d.awaitIndex(ctx, t.queues); err != nil {
		return err
	}
	offsets, err := d.measure(ctx, t.queues, to)
	if err != nil {
		return err
	}
	return each(ctx, t.queues, func(ctx context.Context, q remoting.Queue) error {
		return d.cluster.on(ctx, q.BrokerName, func(conn *remoting.Conn) error {
			return conn.Commit(ctx, d.names.group(src), q, offsets[partitionOf(q)])
		})
	})
}
