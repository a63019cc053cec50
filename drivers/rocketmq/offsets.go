package rocketmq

import (
	"context"
	"sync"
	"time"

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

// end is the end of a queue. The broker indexes a message after it has confirmed
// it, so end waits a little for what this driver has sent.
func (d *rocketMQ) end(ctx context.Context, conn *remoting.Conn, q remoting.Queue) (int64, error) {
	d.mu.Lock()
	sent := d.sent[q]
	d.mu.Unlock()
	for pause := time.Millisecond; ; pause *= 2 {
		end, err := conn.End(ctx, q)
		if err != nil || end >= sent {
			return end, err
		}
		if pause > time.Second { // Someone has deleted the queue since.
			d.noteSent(q, end)
			return end, nil
		}
		if err := sleep(ctx, pause); err != nil {
			return 0, err
		}
	}
}

func (d *rocketMQ) noteSent(q remoting.Queue, end int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sent[q] = end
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
