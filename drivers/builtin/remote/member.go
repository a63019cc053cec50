package remote

import (
	"context"
	"errors"
	"math"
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

const (
	// A claim reads ahead by at most so many records and about so many bytes.
	// The claims of a member with many shards share memberBytes.
	claimRecords, claimBytes, memberBytes = 1024, 2 << 20, 16 << 20
	fetchBytes                            = 1 << 20
)

// credit is an amount of records, by their count and by their size.
type credit struct{ records, size int }

// claim is a [driver.Feed].
type claim struct {
	member  *member
	id      uint64
	revoked context.Context
	revoke  context.CancelFunc
	// acks is nil on a live source or an inbox.
	acks    *queuekit.Acks
	arrived chan struct{}
	// window is how far the claim reads ahead, and owed is the part of that which
	// the server has not been given. They belong to Fetch.
	window, owed credit

	mu      sync.Mutex
	waiting []driver.Delivery
}

func newClaim(m *member, id uint64) *claim {
	c := &claim{member: m, id: id, arrived: make(chan struct{}, 1)}
	c.window = credit{min(max(m.req.Window, 1), claimRecords), min(memberBytes/(m.req.Spec.Shards+1), claimBytes)}
	c.owed = c.window
	c.revoked, c.revoke = context.WithCancel(context.Background())
	return c
}

// flow drops its error: that has ended the claim, and Consume reports it.
func (c *claim) flow(ctx context.Context, f *pb.Flow) {
	if ctx.Err() == nil {
		f.Claim = c.id
		_ = c.member.session.post(ctx, &pb.Request{Call: c.member.id, Kind: &pb.Request_Flow{Flow: f}})
	}
}

func (c *claim) add(batch *pb.Deliver) error {
	records, _, err := wire.DecodeRecords(batch.GetRecords(), math.MaxInt)
	if err != nil {
		return err
	}
	if len(records) != len(batch.GetReceipts()) {
		return errors.New("the server sent records and receipts that do not match")
	}
	c.mu.Lock()
	for i, r := range records {
		c.waiting = append(c.waiting, driver.Delivery{Record: r, Receipt: batch.Receipts[i]})
	}
	c.mu.Unlock()
	wire.Signal(c.arrived)
	return nil
}

func (c *claim) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	for ctx.Err() == nil {
		n := c.take(into)
		if 2*c.owed.records >= c.window.records || 2*c.owed.size >= c.window.size {
			c.flow(ctx, &pb.Flow{Records: uint32(c.owed.records), Size: uint32(c.owed.size)})
			c.owed = credit{}
		}
		if n > 0 || len(into) == 0 {
			return n, nil
		}
		select {
		case <-c.arrived:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

func (c *claim) take(into []driver.Delivery) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, size := 0, 0
	for ; n < len(into) && n < len(c.waiting) && size < fetchBytes; n++ {
		into[n] = c.waiting[n]
		size += into[n].Record.Size()
	}
	clear(c.waiting[:n])
	if n == len(c.waiting) {
		c.waiting = c.waiting[:0]
	} else {
		c.waiting = c.waiting[n:]
	}
	c.owed.records += n
	c.owed.size += size
	return n
}

func (c *claim) Ack(receipt uint64) {
	if c.acks != nil {
		c.acks.Ack(receipt)
	}
}
