package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// identity is what a coordinator knows a member by.
type identity struct {
	member     string
	generation int32
}

// outsider is the identity of one who has not joined.
var outsider = identity{generation: -1}

// session speaks Kafka's classic group protocol for one member.
type session struct {
	client *client
	group  string

	mu sync.Mutex
	id identity
}

// round is the result of a rebalance.
type round struct {
	assigned map[string][]int32
	// planned has the number of partitions of each topic, if this member led.
	planned map[string]int
}

func (c *client) newSession(group string) *session {
	return &session{client: c, group: group, id: outsider}
}

func (s *session) identity() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

func (s *session) setIdentity(id identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.id = id
}

// isRebalancing reports an answer to a member that has fallen a step behind.
func isRebalancing(err error) bool {
	code := codeOf(err)
	return code == sarama.ErrRebalanceInProgress || code == sarama.ErrIllegalGeneration
}

// patience is how long a member waits on one connection, so that a silent one
// does not use up its whole session.
func (s *session) patience() time.Duration { return s.client.opts.sessionTimeout / 2 }

// join takes part in rebalances until one is complete. It asks again whenever its
// patience ends: a rebalance may take minutes, but if the request was lost, the
// member's heartbeats would keep the whole group waiting for it as long.
func (s *session) join(ctx context.Context, topics []string, owned []*sarama.OwnedPartition) (result round, err error) {
	var pause backoff
	for {
		err = s.client.withCoordinator(ctx, s.group, func(addr string) error {
			joined, err := s.enter(ctx, addr, topics, owned)
			if err == nil {
				result, err = s.sync(ctx, addr, joined)
			}
			return err
		})
		switch code := codeOf(err); {
		case errors.Is(err, errNoAnswer) && s.identity() != outsider:
			pause = backoff{}
		case err != nil && code == sarama.ErrNoError && !errors.Is(err, driver.ErrRefused) && s.identity() != outsider:
			// A connection failed. The member keeps its claims for as long as its session lasts.
			if err := pause.wait(ctx, err); err != nil {
				return result, err
			}
		case code == sarama.ErrInconsistentGroupProtocol:
			return result, fmt.Errorf("%w (all members need the same option rebalance, here %s)", err, s.client.opts.rebalance)
		case code == sarama.ErrInvalidSessionTimeout:
			return result, fmt.Errorf("%w (see the option session_timeout)", err)
		case code != sarama.ErrMemberIdRequired && !isRebalancing(err):
			return result, err
		}
	}
}

func (s *session) enter(ctx context.Context, addr string, topics []string, owned []*sarama.OwnedPartition) (*sarama.JoinGroupResponse, error) {
	opts, id := s.client.opts, s.identity()
	request := &sarama.JoinGroupRequest{
		Version: 5, GroupId: s.group, MemberId: id.member, ProtocolType: "consumer",
		SessionTimeout: int32(opts.sessionTimeout.Milliseconds()), RebalanceTimeout: int32(opts.rebalanceTimeout.Milliseconds()),
	}
	if err := subscribe(request, opts.rebalance, topics, owned, id.generation); err != nil {
		return nil, err
	}
	if id.member == "" && ctx.Err() == nil {
		// The answer has the member's ID. One that stops without it cannot leave,
		// and every rebalance waits for it until its session has timed out.
		lingering, cancel := linger(ctx, opts.sessionTimeout)
		defer cancel()
		ctx = lingering
	}
	response, err := askWithin(ctx, s.client.pool, addr, s.patience(), (*sarama.Broker).JoinGroup, request)
	if err != nil {
		return nil, err
	}
	switch response.Err {
	case sarama.ErrMemberIdRequired:
		s.setIdentity(identity{response.MemberId, outsider.generation})
	case sarama.ErrNoError:
		s.setIdentity(identity{response.MemberId, response.GenerationId})
	}
	return response, failure(response.Err, "join group", s.group)
}

func (s *session) sync(ctx context.Context, addr string, joined *sarama.JoinGroupResponse) (result round, err error) {
	request := &sarama.SyncGroupRequest{Version: 3, GroupId: s.group, MemberId: joined.MemberId, GenerationId: joined.GenerationId}
	if joined.LeaderId == joined.MemberId {
		if result.planned, err = s.lead(ctx, joined, request); err != nil {
			return result, err
		}
	}
	response, err := askWithin(ctx, s.client.pool, addr, s.patience(), (*sarama.Broker).SyncGroup, request)
	if err != nil {
		return result, err
	}
	if err := failure(response.Err, "join group", s.group); err != nil || len(response.MemberAssignment) == 0 {
		return result, err
	}
	assignment, err := response.GetMemberAssignment()
	if err != nil {
		return result, err
	}
	result.assigned = assignment.Topics
	return result, nil
}

func (s *session) heartbeat(ctx context.Context, id identity) error {
	request := &sarama.HeartbeatRequest{Version: 3, GroupId: s.group, MemberId: id.member, GenerationId: id.generation}
	return s.client.withCoordinator(ctx, s.group, func(addr string) error {
		response, err := askWithin(ctx, s.client.pool, addr, s.patience(), (*sarama.Broker).Heartbeat, request)
		if err != nil {
			return err
		}
		return failure(response.Err, "stay in group", s.group)
	})
}

// leave spares the others a wait for the member's session to time out. If it
// fails, the next member of the group in this process tries again.
func (s *session) leave(ctx context.Context, member string) {
	if member == "" {
		return
	}
	c := s.client
	err := c.withCoordinator(ctx, s.group, func(addr string) error {
		response, err := ask(ctx, c.pool, addr, 0, (*sarama.Broker).LeaveGroup, &sarama.LeaveGroupRequest{Version: 2, GroupId: s.group, MemberId: member})
		if err != nil {
			return err
		}
		return failure(response.Err, "leave group", s.group)
	})
	if err != nil && (codeOf(err) == sarama.ErrNoError || isUnsettled(err)) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.abandoned[s.group] = append(c.abandoned[s.group], member)
	}
}

// buryAbandoned leaves on behalf of earlier members.
func (s *session) buryAbandoned(ctx context.Context) {
	c := s.client
	c.mu.Lock()
	members := c.abandoned[s.group]
	delete(c.abandoned, s.group)
	c.mu.Unlock()
	for _, member := range members {
		s.leave(ctx, member)
	}
}

// lastWords is the time that a member has to leave once ctx has ended.
const lastWords = 250 * time.Millisecond

// linger returns a context that ends a moment after ctx, and at the latest after limit.
func linger(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// abandon leaves, even if ctx has just ended.
func (s *session) abandon(ctx context.Context) {
	ctx, cancel := linger(ctx, s.client.opts.sessionTimeout)
	defer cancel()
	s.leave(ctx, s.identity().member)
}
