package server

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

const (
	maxFetch = 512
	// maxHeld bounds the bytes that a member has been sent and has not acked,
	// which the broker keeps in memory. An engine stops well short of it.
	maxHeld = 128 << 20
)

// member stands in for a client's engine. It is a [driver.Member].
type member struct {
	session *session
	call    *call
	durable bool
	// leaving ends when the client asks to leave, or the server drains.
	leaving context.Context
	stop    context.CancelFunc
	held    atomic.Int64

	mu     sync.Mutex
	lastID uint64
	claims map[uint64]*claim
}

func newMember(s *session, c *call) *member {
	m := &member{session: s, call: c, claims: map[uint64]*claim{}}
	m.leaving, m.stop = context.WithCancel(context.Background())
	return m
}

func (m *member) consume(ctx context.Context, src driver.Source, _ driver.Spec) error {
	server := m.session.server
	// Live sources and inboxes last through a drain, for the handlers that wait on replies.
	if m.durable = src.Durable(); m.durable {
		if !server.consuming.enter() {
			return errDraining
		}
		defer server.consuming.leave()
		defer context.AfterFunc(server.consuming.ctx, m.stop)()
	}
	server.metrics.members.Inc()
	defer server.metrics.members.Dec()
	err := m.session.driver.Consume(ctx, driver.Membership{Source: src, Stop: m.leaving.Done()}, m)
	if err == nil && m.durable && server.consuming.ctx.Err() != nil {
		return errors.New("the server is shutting down")
	}
	return err
}

func (m *member) emit(event *pb.Event) {
	event.Call = m.call.id
	m.session.emit(m.session.life, event)
}

func (m *member) Ready(replyAddress string) {
	m.emit(&pb.Event{Kind: &pb.Event_Ready{Ready: []byte(replyAddress)}})
}

func (m *member) Gap(reason error) {
	m.emit(&pb.Event{Kind: &pb.Event_Gap{Gap: []byte(reason.Error())}})
}

// Serve lasts until the client releases the claim, or loses it.
func (m *member) Serve(granted driver.Claim) {
	held, release := context.WithCancel(granted.Lost)
	defer release()
	feeding, stopFeeding := context.WithCancel(held)
	defer stopFeeding()
	defer context.AfterFunc(granted.Revoked, stopFeeding)()
	defer context.AfterFunc(m.leaving, stopFeeding)()

	c := &claim{member: m, feed: granted.Feed, release: release, changed: make(chan struct{}, 1), sizes: map[uint64]int{}}
	m.mu.Lock()
	m.lastID++
	c.id = m.lastID
	m.claims[c.id] = c
	m.mu.Unlock()
	defer c.close()

	m.emit(&pb.Event{Kind: &pb.Event_Grant{Grant: c.id}})
	c.deliver(feeding)
	if held.Err() == nil {
		m.emit(&pb.Event{Kind: &pb.Event_Revoke{Revoke: c.id}})
	}
	<-held.Done()
}

func (m *member) flow(f *pb.Flow) {
	m.mu.Lock()
	c := m.claims[f.GetClaim()]
	m.mu.Unlock()
	if c != nil {
		c.flow(f)
	}
}

type claim struct {
	member  *member
	id      uint64
	feed    driver.Feed
	release context.CancelFunc
	changed chan struct{}

	mu sync.Mutex
	// records and size are the credit that is left.
	records, size int64
	// sizes has the receipts that are not acked. It is nil once the claim has ended.
	sizes map[uint64]int
}

func (c *claim) flow(f *pb.Flow) {
	c.mu.Lock()
	c.records += int64(f.Records)
	c.size += int64(f.Size)
	acked, freed := 0, 0
	for _, receipt := range f.Acks {
		if size, ok := c.sizes[receipt]; ok {
			delete(c.sizes, receipt)
			c.feed.Ack(receipt)
			acked, freed = acked+1, freed+size
		}
	}
	c.mu.Unlock()
	c.member.held.Add(-int64(freed))
	c.member.session.server.metrics.acked.Add(float64(acked))
	if f.Release {
		c.release()
	}
	wire.Signal(c.changed)
}

// room returns how many records may be sent now.
func (c *claim) room() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.records <= 0 || c.size <= 0:
		return 0
	case c.member.held.Load() < maxHeld:
		return int(min(c.records, maxFetch))
	case len(c.sizes) == 0:
		// What other shards hold must not stop this one altogether.
		return 1
	}
	return 0
}

func (c *claim) deliver(ctx context.Context) {
	var buffer []driver.Delivery
	for ctx.Err() == nil {
		room := c.room()
		if room == 0 {
			select {
			case <-c.changed:
			case <-ctx.Done():
			}
			continue
		}
		if len(buffer) < room {
			buffer = make([]driver.Delivery, room)
		}
		n, err := c.feed.Fetch(ctx, buffer[:room])
		if err != nil {
			return
		}
		c.member.emit(&pb.Event{Kind: &pb.Event_Deliver{Deliver: c.charge(buffer[:n])}})
		c.member.session.server.metrics.delivered.Add(float64(n))
		clear(buffer[:n])
	}
}

// charge takes deliveries off the credit, and returns them as they are sent.
func (c *claim) charge(deliveries []driver.Delivery) *pb.Deliver {
	records, receipts := make([]*driver.Record, len(deliveries)), make([]uint64, len(deliveries))
	total := 0
	c.mu.Lock()
	for i, d := range deliveries {
		size := d.Record.Size()
		records[i], receipts[i], total = d.Record, d.Receipt, total+size
		if c.member.durable {
			c.sizes[d.Receipt] = size
		}
	}
	c.records -= int64(len(deliveries))
	c.size -= int64(total)
	c.mu.Unlock()
	if c.member.durable {
		c.member.held.Add(int64(total))
	}
	return &pb.Deliver{Claim: c.id, Records: wire.EncodeRecords(records), Receipts: receipts}
}

func (c *claim) close() {
	c.member.mu.Lock()
	delete(c.member.claims, c.id)
	c.member.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, size := range c.sizes {
		c.member.held.Add(-int64(size))
	}
	c.sizes = nil
}
