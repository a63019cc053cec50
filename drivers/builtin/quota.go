package builtin

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
)

// quota bounds what waits in memory in a destination and its queues of retries.
type quota struct {
	limit int64
	used  atomic.Int64

	mu    sync.Mutex
	freed event
}

func (q *quota) full() bool { return q.used.Load() >= q.limit }

// await blocks while the quota is used up. It lets in a batch of any size once
// there is room for a byte, so that none waits for ever.
func (q *quota) await(ctx context.Context, name string) error {
	if !q.full() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.full() {
		if err := ctx.Err(); err != nil {
			return driver.NotSent(fmt.Errorf("%q is full (max_bytes=%d): %w", name, q.limit, err))
		}
		q.freed.wait(ctx, &q.mu, nil)
	}
	return nil
}

func (q *quota) add(bytes int) {
	if used := q.used.Add(int64(bytes)); used < q.limit && used-int64(bytes) >= q.limit {
		q.mu.Lock()
		q.freed.fire()
		q.mu.Unlock()
	}
}
