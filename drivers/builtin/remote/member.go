package remote

import (
	"context"
	"errors"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

// member is one call to Consume.
type member struct {
	session *session
	id      uint64
	req     driver.Membership
	engine  driver.Member
	lost    context.Context
	serves  sync.WaitGroup
	stop    func()
	arrived chan struct{}

	mu     sync.Mutex
	claims map[uint64]*claim
	// events wait for Consume's goroutine, so that the engine's callbacks cannot hold up the session.
	events []*pb.Event
}

func (c *client) Consume(ctx context.Context, req driver.Membership, engine driver.Member) (err error) {
	s, err := c.sessions.Get(ctx)
	if err != nil {
		return err
	}
	lost, lose := context.WithCancel(ctx)
	defer lose()
	m := &member{session: s, req: req, engine: engine, lost: lost, arrived: make(chan struct{}, 1), claims: map[uint64]*claim{}}
	m.stop = sync.OnceFunc(func() { _ = s.post(lost, &pb.Request{Call: m.id, Kind: &pb.Request_Stop{Stop: &pb.Empty{}}}) })
	if m.id, err = s.start(ctx, &pb.Request{Kind: &pb.Request_Consume{Consume: &pb.Consume{Source: wire.FromSource(req.Source)}}}, m); err != nil {
		return err
	}
	err = m.run()
	lose()
	m.serves.Wait()
	s.abandon(m.id)
	return err
}

func (m *member) run() error {
	for stop := m.req.Stop; ; {
		var broken error
		select {
		case <-m.arrived:
		case <-stop:
			stop = nil
			m.stop()
		case <-m.lost.Done():
			return m.lost.Err()
		case <-m.session.life.Done():
			broken = context.Cause(m.session.life)
		}
		m.mu.Lock()
		events := m.events
		m.events = nil
		m.mu.Unlock()
		for _, event := range events {
			switch kind := event.Kind.(type) {
			case *pb.Event_Ready:
				m.engine.Ready(string(kind.Ready))
			case *pb.Event_Gap:
				m.engine.Gap(errors.New(string(kind.Gap)))
			case *pb.Event_Grant:
				m.serves.Go(func() { m.serve(kind.Grant) })
			case *pb.Event_Result:
				return wire.ToError(kind.Result.GetFailure())
			}
		}
		if broken != nil {
			return broken
		}
	}
}

func (m *member) receive(event *pb.Event) error {
	switch kind := event.Kind.(type) {
	case *pb.Event_Deliver:
		if c := m.claim(kind.Deliver.GetClaim()); c != nil {
			return c.add(kind.Deliver)
		}
	case *pb.Event_Revoke:
		if c := m.claim(kind.Revoke); c != nil {
			c.revoke()
		}
	default:
		m.mu.Lock()
		defer m.mu.Unlock()
		if grant, ok := kind.(*pb.Event_Grant); ok {
			m.claims[grant.Grant] = newClaim(m, grant.Grant)
		}
		m.events = append(m.events, event)
		wire.Signal(m.arrived)
	}
	return nil
}

func (m *member) claim(id uint64) *claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.claims[id]
}

func (m *member) serve(id uint64) {
	c := m.claim(id)
	if c == nil {
		return
	}
	defer c.revoke()
	if m.req.Source.Durable() {
		c.acks = queuekit.NewAcks(queuekit.AckBatch(m.req.Window), func(receipts []uint64) {
			c.reach.acked.Add(int64(len(receipts)))
			c.flow(m.lost, &pb.Flow{Acks: append([]uint64(nil), receipts...)})
		})
	}
	m.engine.Serve(driver.Claim{Feed: c, Revoked: c.revoked, Lost: m.lost})
	if c.acks != nil {
		c.acks.Close()
	}
	select {
	case <-m.req.Stop:
		// It goes first, or the claim would be granted to this member again.
		m.stop()
	default:
	}
	c.flow(m.lost, &pb.Flow{Release: true})
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.claims, id)
}
