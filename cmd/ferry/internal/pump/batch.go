// Package pump moves messages in batches: from lines of text to a bus, and from
// a subscription to whatever takes them.
package pump

import (
	"sync"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	batchCount = 2048
	batchBytes = 4 << 20
)

// A batcher hands items from one goroutine to another. A batch is what gathered
// while the taker was busy, so a lone item never waits and a stream is cheap.
type batcher[T any] struct {
	mu      sync.Mutex
	changed sync.Cond
	items   []T
	size    int
	closed  bool
}

func newBatcher[T any]() *batcher[T] {
	b := &batcher[T]{}
	b.changed.L = &b.mu
	return b
}

// put waits while the batch is full. It reports false once the batcher is closed.
func (b *batcher[T]) put(item T, m *core.Message) bool {
	size := len(m.Body)
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed && (len(b.items) >= batchCount || b.size >= batchBytes) {
		b.changed.Wait()
	}
	if b.closed {
		return false
	}
	b.items, b.size = append(b.items, item), b.size+size
	b.changed.Broadcast()
	return true
}

// take waits for a batch. It returns none once the batcher is closed and empty.
func (b *batcher[T]) take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed && len(b.items) == 0 {
		b.changed.Wait()
	}
	items := b.items
	b.items, b.size = nil, 0
	b.changed.Broadcast()
	return items
}

func (b *batcher[T]) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.changed.Broadcast()
}

// drainTimeout is how long work that is under way may go on after an interrupt.
const drainTimeout = 10 * time.Second
