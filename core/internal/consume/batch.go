package consume

import (
	"context"
	"slices"
	"time"
)

// RunBatches is Run for batches. handle sets the outcome of each item in errs,
// and its context ends with that of any item.
func (c *Consumer) RunBatches(concurrency, size int, wait time.Duration, handle func(ctx context.Context, batch []*Item, errs []error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	c.batching = true
	slots := make(chan struct{}, concurrency)
	c.workers.Go(func() {
		for {
			slots <- struct{}{}
			c.mu.Lock()
			batch, err := c.takeBatch(size, wait)
			c.mu.Unlock()
			if err != nil {
				return
			}
			if len(batch) == 0 {
				<-slots
				continue
			}
			c.workers.Go(func() {
				defer func() { <-slots }()
				c.runBatch(batch, handle)
			})
		}
	})
}

func (c *Consumer) runBatch(batch []*Item, handle func(context.Context, []*Item, []error)) {
	ctx, cancel := context.WithCancel(batch[0].Context())
	defer cancel()
	claims := []*claim{batch[0].claim}
	errs := make([]error, len(batch))
	for i, it := range batch {
		errs[i] = ErrHandlerExited
		if !slices.Contains(claims, it.claim) {
			claims = append(claims, it.claim)
			defer context.AfterFunc(it.Context(), cancel)()
		}
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, it := range batch {
			if errs[i] != nil && ctx.Err() != nil {
				// The loss of another item's claim is not this one's failure.
				errs[i] = &Verdict{Err: errs[i], Postponed: true}
			}
			c.settle(it, errs[i])
		}
	}()
	handle(ctx, batch, errs)
}

// takeBatch waits for an item, then for up to size within wait. It does not wait
// for what cannot come before the batch is done. It leaves out the items whose
// claim ended meanwhile, which may be all. c.mu must be held.
func (c *Consumer) takeBatch(size int, wait time.Duration) ([]*Item, error) {
	first, err := c.take(context.Background())
	if err != nil {
		return nil, err
	}
	batch := c.sched.gather(make([]*Item, 0, min(size, maxFetch)), first)
	var timeout <-chan time.Time
	for len(batch) < min(size, c.cfg.Window) {
		if it := c.poll(); it != nil {
			if !c.divert(it) {
				batch = c.sched.gather(batch, it)
			}
			continue
		}
		if c.ended || c.sched.heldUp {
			break
		}
		if timeout == nil {
			timeout = time.After(wait)
		}
		if !c.sleep(nil, timeout) {
			break
		}
	}
	c.sched.seal(batch)
	return slices.DeleteFunc(batch, func(it *Item) bool { return it.claim.closed || it.claim.over() }), nil
}

// gather adds a running item to the batch that is being collected.
func (s *scheduler) gather(batch []*Item, it *Item) []*Item {
	it.gathered, it.claim.gathered = true, true
	s.heldUp = s.heldUp || it.successor != nil || it.claim.draining
	return append(batch, it)
}

// seal ends the collecting of a batch.
func (s *scheduler) seal(batch []*Item) {
	for _, it := range batch {
		it.gathered, it.claim.gathered = false, false
	}
	s.heldUp = false
}

// interruptBatch makes the collector of a batch look at it again.
func (c *Consumer) interruptBatch() {
	if c.idle > 0 && !c.waking && !c.ended {
		c.waking = true
		c.wake <- struct{}{}
	}
}
