package consume

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/ferry/ferry/core/driver"
)

const maxFetch = 256

// A claim is a [driver.Claim] that is being worked on.
type claim struct {
	progress
	lane *lane
	feed driver.Feed
	// ctx is the context of the claim's items. It ends a moment after lost.
	ctx, lost context.Context
	// moving counts the items whose copies await the broker's confirmation.
	moving int
	wake   chan struct{}
}

// over reports whether the claim is lost or its work cancelled.
func (cl *claim) over() bool { return cl.lost.Err() != nil || cl.ctx.Err() != nil }

func (cl *claim) signal() {
	select {
	case cl.wake <- struct{}{}:
	default:
	}
}

// Serve implements [driver.Member].
func (l *lane) Serve(granted driver.Claim) {
	c := l.consumer
	ctx, cancel := context.WithCancel(c.work)
	defer cancel()
	fetching, stopFetching := context.WithCancel(c.intake)
	defer stopFetching()
	cl := &claim{
		progress: progress{urgent: l.urgent, unordered: c.cfg.plumbing, tails: map[string]*Item{}},
		lane:     l, feed: granted.Feed, ctx: ctx, lost: granted.Lost, wake: make(chan struct{}, 1),
	}
	defer context.AfterFunc(granted.Revoked, stopFetching)()
	defer context.AfterFunc(granted.Lost, func() { cancel(); stopFetching() })()

	c.mu.Lock()
	c.claims[cl] = struct{}{}
	c.mu.Unlock()
	defer c.closeClaim(cl)

	c.fetch(fetching, cl)
	// Fetch may notice the end of a claim before fetching does.
	orderly := granted.Revoked.Err() != nil || c.intake.Err() != nil
	if orderly && granted.Lost.Err() == nil {
		c.finishClaim(cl)
	}
}

// fetch feeds the scheduler until ctx ends or the feed fails.
func (c *Consumer) fetch(ctx context.Context, cl *claim) {
	buffer := make([]driver.Delivery, min(c.cfg.Window, maxFetch))
	for size := c.accept(ctx, cl, nil, 0); size > 0; {
		n, err := cl.feed.Fetch(ctx, buffer[:size])
		if err != nil {
			return
		}
		passed, err := cl.lane.sift(ctx, buffer[:n])
		if err != nil {
			return
		}
		busy := n > 1 && n < size
		if size = c.accept(ctx, cl, buffer[:n], passed); busy {
			// Publishers in this process are busy, so let them run. Waiting in Fetch
			// would hand over each message alone, and one caller could starve the rest.
			runtime.Gosched()
		}
	}
}

// accept schedules the first passed of a batch and acks the rest. Then it waits
// for room, and returns how many to fetch, or 0 if there is to be no more.
func (c *Consumer) accept(ctx context.Context, cl *claim, batch []driver.Delivery, passed int) int {
	c.mu.Lock()
	if cl.draining || ctx.Err() != nil {
		c.mu.Unlock()
		return 0
	}
	for _, d := range batch[:passed] {
		c.sched.add(cl, d, time.Now)
	}
	for _, d := range batch[passed:] {
		cl.feed.Ack(d.Receipt)
	}
	c.stats.Filtered += int64(len(batch) - passed)
	clear(batch)
	c.advance(cl)
	// All claims together fetch at most one window ahead.
	size := min(max(c.cfg.Window/len(c.claims), 1), maxFetch)
	starved := !c.sched.mayFetch(cl)
	if starved {
		c.starved = append(c.starved, cl)
	}
	c.mu.Unlock()

	if starved {
		select {
		case <-cl.wake:
		case <-ctx.Done():
			return 0
		}
	}
	return size
}

// feedStarved lets every waiting claim fetch once, so that none is crowded out.
func (c *Consumer) feedStarved() {
	c.starved = slices.DeleteFunc(c.starved, func(cl *claim) bool {
		may := c.sched.mayFetch(cl)
		if may {
			cl.signal()
		}
		return may
	})
}

// drainClaim narrows a claim to the work in hand. c.mu must be held.
func (c *Consumer) drainClaim(cl *claim) {
	switch {
	case c.releasing || c.paused:
		c.sched.drain(cl, 0, time.Now())
	case !cl.draining:
		c.sched.drain(cl, cl.started, time.Now())
	}
	cl.signal()
	c.advance(nil)
}

// finishClaim waits for the work in hand, unless the claim is lost meanwhile.
func (c *Consumer) finishClaim(cl *claim) {
	patience := time.NewTicker(shortWait)
	defer patience.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drainClaim(cl)
	taken := c.taken
	for cl.ctx.Err() == nil && cl.items > 0 && (!c.releasing || cl.moving > 0) {
		c.mu.Unlock()
		late := false
		select {
		case <-cl.wake:
		case <-cl.ctx.Done():
		case <-patience.C:
			late = true
		}
		c.mu.Lock()
		if late {
			// What nobody comes for must not keep the shard from its next owner.
			if c.paused || c.handle == nil && !c.batching && c.taken == taken {
				c.sched.drain(cl, 0, time.Now())
				c.advance(nil)
			}
			taken = c.taken
		}
	}
}

func (c *Consumer) closeClaim(cl *claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sched.close(cl)
	delete(c.claims, cl)
	c.starved = slices.DeleteFunc(c.starved, func(other *claim) bool { return other == cl })
	c.advance(nil)
}
