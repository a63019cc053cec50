package tiny

import (
	"context"
	"slices"

	"github.com/ferry/ferry/core/driver"
)

const fetchBytes = 1 << 20

// consumer is the [queuekit.Consumer] of one shard, or of the records that have none.
type consumer struct {
	link     *link
	shard    int
	receipts uint64
}

func (c *consumer) Fetch(ctx context.Context, into []driver.Delivery) (n int, err error) {
	c.link.ns.Lock()
	defer c.link.ns.Unlock()
	err = c.link.ns.wait(ctx, func() bool {
		n = c.take(into)
		return n > 0
	})
	return n, err
}

// take holds the next records of the shard, unless it is another consumer's turn.
func (c *consumer) take(into []driver.Delivery) (n int) {
	q := c.link.queue
	if c.shard != driver.AnyShard {
		if reader := q.readers[c.shard]; reader != nil && reader != c {
			return 0
		}
		q.readers[c.shard] = c
	}
	size := 0
	for _, e := range q.entries {
		if n == len(into) || size >= fetchBytes {
			break
		}
		if e.holder == nil && (!c.link.sharded || int(e.record.Shard) == c.shard) {
			c.receipts++
			e.holder, e.receipt = c, c.receipts
			into[n] = driver.Delivery{Record: e.record, Receipt: e.receipt}
			n, size = n+1, size+e.record.Size()
		}
	}
	return n
}

func (c *consumer) Ack(receipt uint64) {
	c.link.ns.Lock()
	defer c.link.ns.Unlock()
	q := c.link.queue
	q.entries = slices.DeleteFunc(q.entries, func(e *entry) bool { return e.holder == c && e.receipt == receipt })
}

// Close hands back what was not acked, and lets the next consumer have its turn.
func (c *consumer) Close(context.Context) error {
	c.link.ns.Lock()
	defer c.link.ns.Unlock()
	q := c.link.queue
	for _, e := range q.entries {
		if e.holder == c {
			e.holder = nil
		}
	}
	if q.readers[c.shard] == c {
		delete(q.readers, c.shard)
	}
	c.link.ns.changed.Broadcast()
	return nil
}
