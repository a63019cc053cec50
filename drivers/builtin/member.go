package builtin

import (
	"context"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// member is one call to Consume on a queue or group.
type member struct {
	engine driver.Member
	stop   <-chan struct{}
	lost   context.Context
	lose   context.CancelCauseFunc
	serves sync.WaitGroup
	// active says that the member is given claims.
	active bool
	// assigned counts its shards during a rebalance.
	assigned int
}

func (c *conn) Consume(ctx context.Context, req driver.Membership, engine driver.Member) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !req.Source.Durable() {
		return c.listen(ctx, req, engine)
	}
	d, g, err := c.lock(req.Source)
	if err != nil {
		return err
	}
	m := &member{engine: engine, stop: req.Stop}
	m.lost, m.lose = context.WithCancelCause(ctx)
	defer m.lose(nil)
	g.members = append(g.members, m)
	gap := g.gap
	g.gap = nil
	d.mu.Unlock()

	engine.Ready("")
	if gap != nil {
		engine.Gap(gap)
	}
	g.setActive(m, true)
	select {
	case <-req.Stop:
	case <-m.lost.Done():
	case <-c.broker.stopped():
		m.lose(c.broker.err())
	}
	g.setActive(m, false)
	m.serves.Wait()

	d.mu.Lock()
	g.members = without(g.members, m)
	d.mu.Unlock()
	if err := context.Cause(m.lost); err != nil || d.inMemory() {
		return err
	}
	return c.broker.exclusive(ctx, c.broker.disk.saveAcks)
}

func (g *group) setActive(m *member, active bool) {
	g.destination.mu.Lock()
	defer g.destination.mu.Unlock()
	m.active = active
	if active && g.destination.shared {
		g.cursors[len(g.cursors)-1].grant(m)
	}
	g.rebalance()
}

// leaving reports whether the member has been told to go, which its own
// goroutine may not have seen yet.
func (m *member) leaving() bool {
	select {
	case <-m.stop:
		return true
	default:
		return m.lost.Err() != nil
	}
}

// rebalance spreads the shards evenly over the active members, moving as few as
// it can, and starts the hand-overs.
func (g *group) rebalance() {
	var active []*member
	for _, m := range g.members {
		m.assigned = 0
		if m.active = m.active && !m.leaving(); m.active {
			active = append(active, m)
		}
	}
	shards := g.cursors[:len(g.cursors)-1]
	each, extra := 0, 0
	if len(active) > 0 {
		each, extra = len(shards)/len(active), len(shards)%len(active)
	}
	for _, c := range shards {
		switch m := c.assignee; {
		case m == nil || !m.active || m.assigned > each || m.assigned == each && extra == 0:
			c.assignee = nil
		case m.assigned == each:
			extra--
			m.assigned++
		default:
			m.assigned++
		}
	}
	for _, c := range shards {
		if c.assignee == nil && len(active) > 0 {
			c.assignee = slices.MinFunc(active, func(a, b *member) int { return a.assigned - b.assigned })
			c.assignee.assigned++
		}
		c.handOver()
	}
}

// handOver takes a shard one step towards its assignee.
func (c *cursor) handOver() {
	switch {
	case len(c.feeds) > 0:
		// A member that leaves ends its claims by itself.
		if f := c.feeds[0]; f.member != c.assignee && f.member.active {
			f.revoke()
		}
	case c.assignee != nil && !c.assignee.leaving():
		c.grant(c.assignee)
	}
}

func (c *cursor) grant(m *member) {
	revoked, revoke := context.WithCancel(context.Background())
	f := &feed{cursor: c, member: m, revoke: revoke, filled: make(chan int, 1)}
	c.feeds = append(c.feeds, f)
	m.serves.Go(func() {
		defer revoke()
		m.engine.Serve(driver.Claim{Feed: f, Revoked: revoked, Lost: m.lost})
		d := c.lane.destination
		d.mu.Lock()
		defer d.mu.Unlock()
		c.takeBack(f)
		if c.lane.id.Index < d.shards() {
			c.handOver()
		}
	})
}
