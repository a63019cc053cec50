package rocketmq

import (
	"context"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// gauge finds one offset in a queue.
type gauge func(context.Context, *remoting.Conn, remoting.Queue) (int64, error)

func (d *rocketMQ) measure(ctx context.Context, queues []remoting.Queue, find gauge) (logkit.Cursor, error) {
	var mu sync.Mutex
	offsets := logkit.Cursor{}
	err := each(ctx, queues, func(ctx context.Context, q remoting.Queue) error {
		return d.cluster.on(ctx, q.BrokerName, func(conn *remoting.Conn) error {
			offset, err := find(ctx, conn, q)
			mu.Lock()
			defer mu.Unlock()
			offsets[partitionOf(q)] = offset
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// awaitIndex lets the ends of queues catch up with what has been confirmed.
func (d *rocketMQ) awaitIndex(ctx context.Context, queues []remoting.Queue) error {
	return each(ctx, brokersOf(queues), func(ctx context.Context, broker string) error {
		return d.cluster.on(ctx, broker, func(conn *remoting.Conn) error { return conn.AwaitIndex(ctx) })
	})
}

// ends returns the offsets after all that has been confirmed.
func (d *rocketMQ) ends(ctx context.Context, queues []remoting.Queue) (logkit.Cursor, error) {
	if err := d.awaitIndex(ctx, queues); err != nil {
		return nil, err
	}
	return d.measure(ctx, queues, endOf)
}

func endOf(ctx context.Context, conn *remoting.Conn, q remoting.Queue) (int64, error) {
	return conn.End(ctx, q)
}

// resume finds where a group goes on reading: at its offset, or else at its start.
func resume(group string, start logkit.Cursor) gauge {
	return func(ctx context.Context, conn *remoting.Conn, q remoting.Queue) (int64, error) {
		offset, found, err := conn.Committed(ctx, group, q)
		if !found {
			offset = start[partitionOf(q)]
		}
		return offset, err
	}
}

func parseCursor(text string) (logkit.Cursor, error) {
	cursor, err := logkit.ParseCursor(text)
	if err != nil {
		return nil, driver.Refused(err)
	}
	return cursor, nil
}
