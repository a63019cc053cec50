package logkit

import (
	"context"
	"sync/atomic"
	"time"
)

// The pace of commits unless an option changes it.
const (
	DefaultCommitCount    = 10_000
	DefaultCommitInterval = 100 * time.Millisecond
)

// Pacer coalesces acks into commits. It runs no timer while there are none.
type Pacer struct {
	count    int64
	interval time.Duration
	noted    atomic.Int64
	wake     chan struct{}
}

// NewPacer makes a commit due at count acks, or interval after the first of them.
func NewPacer(count int, interval time.Duration) *Pacer {
	return &Pacer{count: int64(count), interval: interval, wake: make(chan struct{}, 1)}
}

// Note counts an ack that is already in its tracker, or any other reason to
// commit. It never blocks, and is safe for concurrent use.
func (p *Pacer) Note() {
	if n := p.noted.Add(1); n == 1 || n == p.count {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// Wait blocks until a commit is due, and starts a new count. One goroutine calls
// it, and takes its checkpoints afterwards. It fails only when ctx ends.
func (p *Pacer) Wait(ctx context.Context) error {
	var due <-chan time.Time
	for {
		n := p.noted.Load()
		if n >= p.count {
			p.noted.Store(0)
			return nil
		}
		if n > 0 && due == nil {
			due = time.After(p.interval)
		}
		select {
		case <-p.wake:
		case <-due:
			p.noted.Store(0)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
