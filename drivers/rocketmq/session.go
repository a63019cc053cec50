package rocketmq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

const (
	heartbeatInterval = 30 * time.Second
	// handOverPoll is how often a member looks at a queue that it is waiting for.
	handOverPoll = 200 * time.Millisecond
	// farewellTime bounds the attempt to commit and unlock after a failure.
	farewellTime = 250 * time.Millisecond
)

// session is a group's member on one broker. One goroutine runs it, and makes
// all calls about locks and pulses, so that they have an order.
type session struct {
	*membership
	conn   *remoting.Conn
	client string
	// local are the queues on this broker.
	local  []remoting.Queue
	roster *roster

	claims   map[remoting.Queue]*claim
	finished chan *claim
	serving  sync.WaitGroup
	// unserved are queues that a failed call may have left locked.
	unserved []remoting.Queue

	beat            int64
	joined, renewed time.Time
	// expiry loses the claims when the lease runs out.
	expiry *time.Timer
	lost   context.Context
	fail   context.CancelCauseFunc
}

func (m *membership) join(ctx context.Context, conn *remoting.Conn, queues []remoting.Queue) (attendance, error) {
	s := &session{
		membership: m, conn: conn, client: m.id.client(m.topic.name), local: queues, roster: newRoster(m.topic.name, m.id),
		claims: map[remoting.Queue]*claim{}, finished: make(chan *claim, len(queues)), joined: time.Now(),
	}
	m.d.mu.Lock()
	for _, client := range m.d.failed[s.place()] {
		s.roster.bury(client, s.joined)
	}
	m.d.mu.Unlock()
	return s, conn.Join(ctx, m.group, m.topic.name, s.client)
}

func (s *session) place() string {
	return s.group + "@" + s.topic.name + "@" + s.local[0].BrokerName
}

func (s *session) run(ctx, leave context.Context) error {
	s.lost, s.fail = whileAlive(ctx, s.conn)
	defer s.fail(nil)
	s.expiry = time.AfterFunc(s.d.lease, s.expire)
	defer s.expiry.Stop()

	err := s.serve(leave)
	if err == nil {
		return nil
	}
	s.d.noteFailure(s.topic.name, err)
	s.fail(err)
	s.serving.Wait()

	s.d.mu.Lock()
	s.d.failed[s.place()] = remember(s.d.failed[s.place()], s.client)
	s.d.mu.Unlock()
	if len(s.claims)+len(s.unserved) > 0 && time.Since(s.renewed) < s.d.lease {
		// If this fails too, the others wait for the lease.
		farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTime)
		defer cancel()
		_ = s.release(farewell, slices.Collect(maps.Values(s.claims)))
	}
	return context.Cause(s.lost)
}

func (s *session) expire() {
	s.fail(fmt.Errorf("rocketmq: broker %q has not confirmed this member for %v", s.local[0].BrokerName, s.d.lease))
}

func (s *session) serve(leave context.Context) error {
	ctx, leaving := s.lost, leave.Done()
	for {
		if leave.Err() != nil {
			leaving = nil
			if len(s.claims) == 0 {
				return s.conn.Leave(ctx, s.group, s.client)
			}
		}
		waiting, err := s.step(ctx, leaving == nil)
		if err != nil {
			return err
		}
		pause := time.Until(s.renewed.Add(s.d.lease / renewalsPerLease))
		if waiting {
			pause = min(pause, handOverPoll)
		}
		select {
		case c := <-s.finished:
			done := []*claim{c}
			for len(s.finished) > 0 {
				done = append(done, <-s.finished)
			}
			if err := s.release(ctx, done); err != nil {
				return err
			}
		case <-s.conn.MembersChanged():
		case <-time.After(pause):
		case <-leaving:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// step renews what is due and moves towards this member's share. It reports
// whether it is waiting for a queue.
func (s *session) step(ctx context.Context, leaving bool) (waiting bool, err error) {
	began := time.Now()
	due := began.Sub(s.renewed) >= s.d.lease/renewalsPerLease
	clients, err := s.members(ctx)
	if err == nil && due {
		err = s.renew(ctx, began)
	}
	if err != nil {
		return false, err
	}
	if leaving {
		for _, c := range s.claims {
			c.revoke()
		}
		return false, nil
	}

	clients = s.roster.trusted(clients, began)
	first := slices.Index(s.queues, s.local[0])
	var wanted, watched []remoting.Queue
	for i, q := range s.local {
		owner, c := assignee(first+i, len(s.queues), clients), s.claims[q]
		s.roster.expect(q, owner, began)
		switch {
		case c != nil && owner != s.client:
			c.revoke()
		case c == nil && owner == s.client:
			wanted, watched = append(wanted, q), append(watched, q)
		case c == nil && due:
			watched = append(watched, q)
		}
	}
	gone := slices.Clone(s.roster.gone)
	idle, err := s.watch(ctx, watched)
	if err != nil {
		return false, err
	}
	// A pulse may be left from before the broker restarted, so each round tries them all.
	available := slices.DeleteFunc(slices.Clone(wanted), func(q remoting.Queue) bool { return !due && !idle[q] })
	taken, err := s.acquire(ctx, available)
	return taken < len(wanted) || !slices.Equal(gone, s.roster.gone), err
}

func (s *session) members(ctx context.Context) ([]string, error) {
	clients, err := s.conn.Members(ctx, s.group)
	// The broker can drop a member that joins just as the last one leaves.
	if err == nil && (!slices.Contains(clients, s.client) || time.Since(s.joined) > heartbeatInterval) {
		s.joined = time.Now()
		err = s.conn.Join(ctx, s.group, s.topic.name, s.client)
	}
	return clients, err
}

// renew extends the locks and the lease, which counts from before anything was sent.
func (s *session) renew(ctx context.Context, began time.Time) error {
	if held := slices.Collect(maps.Keys(s.claims)); len(held) > 0 {
		locked, err := s.conn.Lock(ctx, s.group, s.client, held)
		if err != nil {
			return err
		}
		if len(locked) < len(held) {
			s.renewed = time.Time{} // Its offsets are no longer this member's to commit.
			return fmt.Errorf("rocketmq: broker %q has given a queue of topic %q to another member", held[0].BrokerName, s.topic.name)
		}
		if err := s.pulse(ctx, held); err != nil {
			return err
		}
		// After a pause of the process, the timer may not have fired yet.
		if time.Since(s.renewed) > s.d.lease {
			s.expire()
			return ctx.Err()
		}
	}
	s.renewed = began
	s.expiry.Reset(time.Until(began.Add(s.d.lease)))
	return nil
}

func (s *session) pulse(ctx context.Context, queues []remoting.Queue) error {
	s.beat++
	return each(ctx, queues, func(ctx context.Context, q remoting.Queue) error {
		return s.conn.Commit(ctx, s.group, pulseQueue(q), s.id.pulse(s.beat))
	})
}

// watch reads the pulses of queues, and reports which are idle.
func (s *session) watch(ctx context.Context, queues []remoting.Queue) (map[remoting.Queue]bool, error) {
	var mu sync.Mutex
	idle := map[remoting.Queue]bool{}
	return idle, each(ctx, queues, func(ctx context.Context, q remoting.Queue) error {
		asked := time.Now()
		pulse, _, err := s.conn.Committed(ctx, s.group, pulseQueue(q))
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			idle[q] = s.roster.observe(q, pulse, asked, time.Now())
		}
		return err
	})
}
