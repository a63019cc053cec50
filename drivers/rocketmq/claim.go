package rocketmq

import (
	"context"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// claim is a locked queue that the engine is working on.
type claim struct {
	queue  remoting.Queue
	feed   *feed
	revoke context.CancelFunc
	// committed is the offset that the broker last confirmed.
	committed int64
}

// acquire claims those of the queues that it can lock, and counts them.
func (s *session) acquire(ctx context.Context, queues []remoting.Queue) (int, error) {
	if len(queues) == 0 {
		return 0, nil
	}
	locked, err := s.lock(ctx, queues)
	if err == nil && len(locked) < len(queues) && len(s.roster.gone) > 0 {
		err = each(ctx, s.roster.gone, func(ctx context.Context, client string) error {
			return s.conn.Unlock(ctx, s.group, client, queues)
		})
		if err == nil {
			locked, err = s.lock(ctx, queues)
		}
	}
	if err == nil {
		err = s.pulse(ctx, locked)
	}
	offsets := make([]int64, len(locked))
	if err == nil {
		err = each(ctx, locked, func(ctx context.Context, q remoting.Queue) (err error) {
			offsets[slices.Index(locked, q)], err = resume(s.group, s.start)(ctx, s.conn, q)
			return err
		})
	}
	if err != nil {
		s.unserved = queues
		return 0, err
	}
	for i, q := range locked {
		s.startClaim(q, offsets[i])
	}
	return len(locked), nil
}

func (s *session) lock(ctx context.Context, queues []remoting.Queue) ([]remoting.Queue, error) {
	locked, err := s.conn.Lock(ctx, s.group, s.client, queues)
	return slices.DeleteFunc(slices.Clone(queues), func(q remoting.Queue) bool { return !slices.Contains(locked, q) }), err
}

func (s *session) startClaim(q remoting.Queue, offset int64) {
	revoked, revoke := context.WithCancel(s.lost)
	c := &claim{
		queue: q, revoke: revoke, committed: offset,
		feed: s.newFeed(s.conn, remoting.Pull{Group: s.group, Queue: q, Offset: offset}, s.fail),
	}
	s.claims[q] = c
	delete(s.roster.sightings, q)
	s.serving.Go(func() {
		defer revoke()
		working, done := context.WithCancel(s.lost)
		var committer sync.WaitGroup
		committer.Go(func() {
			for c.feed.pacer.Wait(working) == nil {
				// A commit is seen through, or the broker might apply it after the last one.
				if err := s.commit(s.lost, c); err != nil {
					s.fail(err)
				}
			}
		})
		s.engine.Serve(driver.Claim{Feed: c.feed, Revoked: revoked, Lost: s.lost})
		done()
		committer.Wait()
		s.finished <- c
	})
}

func (s *session) commit(ctx context.Context, c *claim) error {
	point := c.feed.commitPoint()
	if point == c.committed {
		return nil
	}
	err := s.conn.Commit(ctx, s.group, c.queue, point)
	if err == nil {
		c.committed = point
	}
	return err
}

// release gives up claims on which the work has ended, once their acks are confirmed.
func (s *session) release(ctx context.Context, claims []*claim) error {
	err := each(ctx, claims, func(ctx context.Context, c *claim) error {
		if err := s.commit(ctx, c); err != nil {
			return err
		}
		return s.conn.Commit(ctx, s.group, pulseQueue(c.queue), 0)
	})
	if err != nil {
		return err
	}
	queues := slices.Clone(s.unserved)
	for _, c := range claims {
		queues = append(queues, c.queue)
		delete(s.claims, c.queue)
	}
	if err := s.conn.Unlock(ctx, s.group, s.client, queues); err != nil {
		s.unserved = queues
		return err
	}
	return nil
}
