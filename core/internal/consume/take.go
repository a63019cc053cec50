package consume

import (
	"context"
	"errors"
	"time"

	"github.com/ferry/ferry/core/internal/outbound"
)

// takers are the goroutines that take items. Only one is woken at a time, and
// it wakes the next if more is ready: quick handlers then keep few threads busy,
// and slow ones fan out.
type takers struct {
	wake   chan struct{}
	idle   int
	waking bool
	ended  bool
	taken  uint64

	// handle is set if the consumer has workers of its own, started on demand.
	handle func(*Item) error
	spare  int
	// batching is set if it has a collector of batches instead.
	batching bool
}

func (c *Consumer) wakeTaker() {
	if c.waking || c.paused || c.ended || c.sched.ready.empty() {
		return
	}
	if c.idle > 0 {
		c.waking = true
		c.wake <- struct{}{}
	} else if c.spare > 0 {
		c.waking = true
		c.spare--
		c.workers.Go(c.runWorker)
	}
}

func (c *Consumer) endTakers() {
	if !c.ended {
		c.ended = true
		close(c.wake)
	}
}

// poll returns the next item that is ready, or nil. c.mu must be held.
func (c *Consumer) poll() *Item {
	if c.paused || c.ended {
		return nil
	}
	it := c.sched.next()
	// A claim's own goroutine may not have noticed its end yet.
	for it != nil && it.claim.over() {
		c.sched.close(it.claim)
		c.advance(nil)
		it = c.sched.next()
	}
	if it != nil {
		c.taken++
		c.wakeTaker()
	}
	return it
}

// sleep gives up c.mu until it is woken, and reports false if one of the
// channels ended the wait.
func (c *Consumer) sleep(cancelled <-chan struct{}, timeout <-chan time.Time) (woken bool) {
	c.idle++
	c.mu.Unlock()
	if cancelled == nil && timeout == nil {
		<-c.wake
		woken = true
	} else {
		select {
		case <-c.wake:
			woken = true
		case <-cancelled:
		case <-timeout:
		}
	}
	c.mu.Lock()
	c.idle--
	c.waking = c.waking && !woken
	return woken
}

// take waits for an item that its handler should see. c.mu must be held.
func (c *Consumer) take(ctx context.Context) (*Item, error) {
	for !c.ended {
		if it := c.poll(); it == nil {
			if !c.sleep(ctx.Done(), nil) {
				return nil, ctx.Err()
			}
		} else if !c.divert(it) {
			return it, nil
		}
	}
	return nil, outbound.ErrClosed
}

// Take waits for the next item, which the caller must pass to Settle.
func (c *Consumer) Take(ctx context.Context) (*Item, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil && !c.ended {
		return nil, err
	}
	return c.take(ctx)
}

// Run handles the items on up to concurrency goroutines. It does not block.
func (c *Consumer) Run(concurrency int, handle func(*Item) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handle, c.spare = handle, concurrency
	c.wakeTaker()
}

// ErrHandlerExited is the failure of a handler that called runtime.Goexit.
var ErrHandlerExited = errors.New("ferry: the handler ended its goroutine")

func (c *Consumer) runWorker() {
	var running *Item
	defer func() {
		if running != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.spare++
			c.settle(running, ErrHandlerExited)
			c.wakeTaker()
		}
	}()
	c.mu.Lock()
	c.waking = false
	for {
		it, err := c.take(context.Background())
		c.mu.Unlock()
		if err != nil {
			return
		}
		running = it
		err = c.handle(it)
		running = nil
		c.mu.Lock()
		c.settle(it, err)
	}
}
