package kafka

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

const (
	// readyAfter bounds the wait for a first rebalance, which a dead member or the
	// broker's initial delay can drag out. The group's start does not depend on it.
	readyAfter = time.Second
	// releaseWait lets claims that were revoked together be handed over together.
	releaseWait = 50 * time.Millisecond
)

// groupMember is one Consume of a durable source. Heartbeats, commits, joins and
// claims each have their own goroutine, so that a slow handler delays none of them.
type groupMember struct {
	*reader
	session   *session
	committer *committer
	req       driver.Membership
	ready     func()

	// rebalancing gets the generation that the coordinator wants to end.
	rebalancing chan int32
	// rejoined tells the heartbeat that another rebalance may follow soon.
	rejoined chan struct{}
	joined   chan round
	released chan int32

	// The rest belongs to run.
	claims            map[int32]*claim
	planned           map[string]int
	mustJoin, joining bool
	stopping          bool
}

type claim struct {
	revoked context.Context
	revoke  context.CancelFunc
}

func newGroupMember(r *reader, req driver.Membership) *groupMember {
	s := r.client.newSession(r.client.names.group(req.Source))
	return &groupMember{
		reader: r, session: s, committer: newCommitter(r, s), req: req,
		ready:       sync.OnceFunc(func() { r.member.Ready("") }),
		rebalancing: make(chan int32, 1), rejoined: make(chan struct{}, 1), joined: make(chan round, 1), released: make(chan int32),
		claims: map[int32]*claim{}, mustJoin: true,
	}
}

func (g *groupMember) consume(ctx context.Context) error {
	g.session.buryAbandoned(g.lost)
	g.spawn(g.keepAlive)
	g.spawn(g.committer.run)
	err := g.end(g.run())
	if err == nil {
		g.session.abandon(ctx)
		return nil
	}
	// If the coordinator can still be reached, this spares repeats and a wait. It
	// takes no commit from a member whose partitions it has given away.
	ctx, cancel := linger(ctx, time.Second)
	defer cancel()
	_ = g.committer.commit(ctx)
	g.session.leave(ctx, g.session.identity().member)
	return err
}

// run reacts to events until the member has stopped or failed.
func (g *groupMember) run() error {
	stop := g.req.Stop
	impatient := time.After(readyAfter)
	var handOver, review <-chan time.Time
	for !g.stopping || len(g.claims) > 0 {
		if g.mustJoin && !g.joining {
			g.startJoin()
		}
		select {
		case <-g.lost.Done():
			return context.Cause(g.lost)
		case <-stop:
			stop, g.stopping = nil, true
		case <-impatient:
			if g.session.identity() == outsider {
				impatient = time.After(readyAfter)
			} else {
				g.ready()
			}
		case generation := <-g.rebalancing:
			g.mustJoin = g.mustJoin || !g.joining && generation == g.session.identity().generation
		case result := <-g.joined:
			if err := g.apply(result); err != nil {
				return err
			}
			review = g.nextReview()
		case partition := <-g.released:
			delete(g.claims, partition)
			switch {
			case g.stopping:
			case !g.draining():
				g.mustJoin, handOver = true, nil
			case handOver == nil && g.client.opts.rebalance == cooperative:
				handOver = time.After(releaseWait)
			}
		case <-handOver:
			g.mustJoin, handOver = true, nil
		case <-review:
			// Only the leader notices that a topic has grown or appeared.
			if sizes, err := g.client.countPartitions(g.lost, g.planned); err == nil && !maps.Equal(sizes, g.planned) {
				g.mustJoin = true
			}
			review = g.nextReview()
		}
	}
	return nil
}

func (g *groupMember) draining() bool {
	for _, c := range g.claims {
		if c.revoked.Err() != nil {
			return true
		}
	}
	return false
}

func (g *groupMember) nextReview() <-chan time.Time {
	switch {
	case len(g.planned) == 0:
		return nil
	case slices.Contains(slices.Collect(maps.Values(g.planned)), 0):
		return time.After(time.Second)
	}
	return time.After(layoutLifetime)
}

// startJoin names even the claims that are draining as owned, so that a cooperative
// leader gives them to nobody else. An eager member must first let go of all.
func (g *groupMember) startJoin() {
	var owned []*sarama.OwnedPartition
	if len(g.claims) > 0 {
		if g.client.opts.rebalance != cooperative {
			for _, c := range g.claims {
				c.revoke()
			}
			return
		}
		owned = []*sarama.OwnedPartition{{Topic: g.topic, Partitions: slices.Sorted(maps.Keys(g.claims))}}
	}
	g.mustJoin, g.joining = false, true
	g.spawn(func() error {
		result, err := g.session.join(g.lost, []string{g.topic}, owned)
		if err == nil {
			g.joined <- result
		}
		return err
	})
}

// apply revokes and starts claims to match an assignment.
func (g *groupMember) apply(result round) error {
	g.joining, g.planned = false, result.planned
	signal(g.rejoined)
	assigned := result.assigned[g.topic]
	for partition, c := range g.claims {
		if !slices.Contains(assigned, partition) {
			c.revoke()
		}
	}
	added := slices.DeleteFunc(assigned, func(partition int32) bool { return g.claims[partition] != nil })
	if len(added) == 0 || g.stopping {
		g.ready()
		return nil
	}
	at, err := g.client.standing(g.lost, g.session.group, g.topic, g.req.Spec, added)
	if err != nil {
		return err
	}
	g.ready()
	var feeds []*feed
	for partition, checkpoint := range at {
		f, c := g.newFeed(partition, checkpoint), &claim{}
		c.revoked, c.revoke = context.WithCancel(g.lost)
		g.claims[partition] = c
		g.committer.add(f)
		g.spawn(func() error { return g.serve(f, c) })
		feeds = append(feeds, f)
	}
	g.spawn(func() error { return g.pump(feeds) })
	return nil
}

// serve sees a claim through to the commit of its last ack.
func (g *groupMember) serve(f *feed, c *claim) error {
	g.member.Serve(driver.Claim{Feed: f, Revoked: c.revoked, Lost: g.lost})
	c.revoke()
	f.close()
	if err := g.committer.release(f); err != nil {
		return err
	}
	select {
	case g.released <- f.partition:
	case <-g.lost.Done():
	}
	return nil
}
