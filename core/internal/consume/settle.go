package consume

import (
	"fmt"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/outbound"
	"github.com/ferry/ferry/core/internal/topology"
)

const (
	// minWait keeps a handler from asking for a hot loop.
	minWait = 10 * time.Millisecond
	// moveWait is the pause after a copy that the broker did not take.
	moveWait = time.Second
)

// The functions in this file run under c.mu, and those that say so release it
// for a while. Nothing that a user wrote, a logger included, runs under it.

// Settle ends an item with its handler's error. The item must not be used again.
func (c *Consumer) Settle(it *Item, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle(it, err)
}

// settle may release c.mu.
func (c *Consumer) settle(it *Item, err error) {
	switch {
	case it.claim.closed:
	case err == nil:
		c.stats.Acked++
		c.ack(it)
	case it.claim.over():
		// The handler was cancelled, which spends no attempt. The item goes
		// back to the broker when its claim closes.
	case !c.cfg.Source.Durable():
		id := it.Record.ID
		c.stats.Dropped++
		c.ack(it)
		c.unlocked(func() { c.log.Warn("ferry: handler failed; a live message is not retried", "id", id, "error", err) })
	default:
		c.fail(it, err)
	}
}

func (c *Consumer) ack(it *Item) {
	if cl := it.claim; !cl.closed {
		cl.feed.Ack(it.receipt)
		c.sched.finish(it)
		c.advance(cl)
	}
}

func (c *Consumer) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}

// fail releases c.mu.
func (c *Consumer) fail(it *Item, err error) {
	cl := it.claim
	cl.moving++
	defer func() { cl.moving--; c.advance(cl) }()

	var wait time.Duration
	var reason string
	var giveUp bool
	c.unlocked(func() {
		if wait, giveUp = c.judge(it, err); giveUp {
			// fmt survives an Error method that panics.
			reason = fmt.Sprint(err)
		}
	})
	if giveUp {
		c.bury(it, reason)
		return
	}
	c.stats.Retried++
	due := time.Now().Add(wait)
	// A dead letter stays where operators look for it.
	if it.Record.Key != "" || c.role == names.Dead {
		c.waitInPlace(it, due)
		return
	}
	again := *it.Record
	again.Attempts = it.Failures
	to := c.env.Outbound.Schedule(names.Retry.Of(c.cfg.Source).Destination, &again, outbound.CeilMilli(due))
	c.move(it, to, &again, due)
}

// judge counts the failure, and decides between a wait and a dead letter.
func (c *Consumer) judge(it *Item, err error) (wait time.Duration, giveUp bool) {
	verdict := VerdictOf(err)
	if verdict != nil && !verdict.Permanent {
		wait = min(max(verdict.Wait, minWait), topology.MaxDelay)
		if verdict.Postponed {
			return wait, false
		}
	}
	it.Failures++
	spent := verdict != nil && verdict.Permanent || c.cfg.MaxFailures > 0 && int(it.Failures) >= c.cfg.MaxFailures
	if spent && c.role != names.Dead {
		return 0, true
	}
	if wait == 0 {
		wait = min(c.cfg.Backoff(int(it.Failures)), topology.MaxDelay)
	}
	c.log.Warn("ferry: handler failed; retrying", "id", it.Record.ID, "attempt", it.Failures, "wait", wait, "error", err)
	return wait, false
}

func (c *Consumer) waitInPlace(it *Item, until time.Time) {
	cl := it.claim
	c.sched.retry(it, until)
	c.advance(cl)
}

// divert disposes of an item that its handler must not see, and reports whether
// it was one. It may release c.mu.
func (c *Consumer) divert(it *Item) bool {
	r := it.Record
	if it.deadLetter != nil {
		c.move(it, names.Dead.Of(c.cfg.Source).Destination, it.deadLetter, time.Time{})
		return true
	}
	if r.ExpiresAt == 0 && !r.Undecodable || c.role != "" {
		return false
	}
	reason := reasonFormat
	if !r.Undecodable {
		if time.Now().UnixMilli() < r.ExpiresAt {
			return false
		}
		reason = reasonExpired
		c.stats.Expired++
	}
	if !c.cfg.Source.Durable() || reason == reasonExpired && r.ReplyTo != "" {
		c.stats.Dropped++
		c.ack(it)
	} else {
		c.bury(it, reason)
	}
	return true
}

// bury releases c.mu.
func (c *Consumer) bury(it *Item, reason string) {
	id, attempts := it.Record.ID, it.Failures
	it.deadLetter = deadLetterOf(it, names.Format(c.cfg.Source), reason)
	c.divert(it)
	c.unlocked(func() {
		c.log.Error("ferry: dead-lettering a message", "id", id, "attempts", attempts, "reason", reason)
	})
}

// move sends a copy of an item elsewhere, and acks the item once the broker has
// confirmed the copy. If it does not, the item waits in place, at least until
// the given time. It releases c.mu.
func (c *Consumer) move(it *Item, to driver.Destination, copied *driver.Record, notBefore time.Time) {
	cl := it.claim
	if cl.closed {
		return
	}
	cl.moving++
	record := *copied
	job := &outbound.Job{To: to, Records: []*driver.Record{&record}}
	job.Then = func(*outbound.Job) {
		c.mu.Lock()
		defer c.mu.Unlock()
		cl.moving--
		if err := job.Err(); err != nil {
			c.moveFailed(it, to, err, notBefore)
			return
		}
		if it.deadLetter != nil {
			c.stats.DeadLettered++
		}
		c.ack(it)
	}
	c.unlocked(func() {
		if c.env.Outbound.TrySend(to, job.Records) {
			job.Then(job)
		} else {
			c.env.Outbound.Submit(job)
		}
	})
}

func (c *Consumer) moveFailed(it *Item, to driver.Destination, err error, notBefore time.Time) {
	id := it.Record.ID
	c.spawn(func() {
		c.log.Error("ferry: cannot move a message; it stays where it is", "id", id, "to", names.Format(driver.Source{Destination: to}), "error", err)
	})
	if soonest := time.Now().Add(moveWait); notBefore.Before(soonest) {
		notBefore = soonest
	}
	c.waitInPlace(it, notBefore)
}
