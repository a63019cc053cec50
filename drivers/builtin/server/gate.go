package server

import (
	"context"
	"sync"
	"sync/atomic"
)

// A gate counts those who have entered, until it closes and waits for them.
type gate struct {
	// ctx ends when the gate closes.
	ctx   context.Context
	end   context.CancelFunc
	empty chan struct{}

	mu     sync.Mutex
	inside int
}

// open counts the gate itself in, until it closes.
func (g *gate) open() {
	ctx, cancel := context.WithCancel(context.Background())
	g.ctx, g.empty, g.inside = ctx, make(chan struct{}), 1
	g.end = sync.OnceFunc(func() {
		cancel()
		g.leave()
	})
}

func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.inside++
	return true
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inside--; g.inside == 0 {
		close(g.empty)
	}
}

// close reports whether all left before ctx ended.
func (g *gate) close(ctx context.Context) bool {
	g.end()
	select {
	case <-g.empty:
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.inside == 0
}

// A budget bounds a sum. It never makes anyone wait, and lets a lone taker have any amount.
type budget struct {
	limit int64
	used  atomic.Int64
}

func (b *budget) take(n int) bool {
	if used := b.used.Add(int64(n)); used > b.limit && used > int64(n) {
		b.give(n)
		return false
	}
	return true
}

func (b *budget) give(n int) { b.used.Add(-int64(n)) }
