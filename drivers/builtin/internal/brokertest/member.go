package brokertest

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
)

// Member fetches from each of its claims, a batch ahead of the test.
type Member struct {
	Deliveries chan Delivery
	Gaps       chan error
	// Claims counts those that it holds.
	Claims atomic.Int32
	// Done closes when Consume has returned Err.
	Done chan struct{}
	Err  error
	// Drop ends Consume's context.
	Drop context.CancelFunc

	t       T
	ready   chan struct{}
	leaving context.Context
	leave   context.CancelFunc
}

// Delivery is a record in a member's hands.
type Delivery struct {
	*driver.Record
	receipt uint64
	claim   *claim
}

type claim struct {
	mu sync.Mutex
	// feed is nil once Serve has returned.
	feed driver.Feed
}

// Ack reports false if the claim is over.
func (d Delivery) Ack() bool {
	d.claim.mu.Lock()
	defer d.claim.mu.Unlock()
	if d.claim.feed != nil {
		d.claim.feed.Ack(d.receipt)
	}
	return d.claim.feed != nil
}

// Join consumes a source until the test ends. It returns once the member is
// ready or has failed.
func (c *Client) Join(src driver.Source) *Member {
	m := &Member{Deliveries: make(chan Delivery), Gaps: make(chan error, 100), Done: make(chan struct{}), t: c.t, ready: make(chan struct{})}
	var ctx context.Context
	ctx, m.Drop = context.WithCancel(context.Background())
	m.leaving, m.leave = context.WithCancel(context.Background())
	go func() {
		defer close(m.Done)
		m.Err = c.Consume(ctx, driver.Membership{Source: src, Spec: Spec, Window: 64, Stop: m.leaving.Done()}, m)
	}()
	c.t.Cleanup(func() {
		m.Drop()
		<-m.Done
	})
	select {
	case <-m.ready:
	case <-m.Done:
	}
	return m
}

// Ready implements [driver.Member].
func (m *Member) Ready(string) { close(m.ready) }

// Gap implements [driver.Member].
func (m *Member) Gap(reason error) { m.Gaps <- reason }

// Serve implements [driver.Member].
func (m *Member) Serve(granted driver.Claim) {
	m.Claims.Add(1)
	defer m.Claims.Add(-1)
	ctx, cancel := context.WithCancel(m.leaving)
	defer cancel()
	defer context.AfterFunc(granted.Revoked, cancel)()
	defer context.AfterFunc(granted.Lost, cancel)()
	c := &claim{feed: granted.Feed}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.feed = nil
	}()
	batch := make([]driver.Delivery, 64)
	for {
		n, err := granted.Feed.Fetch(ctx, batch)
		if err != nil {
			return
		}
		for _, d := range batch[:n] {
			select {
			case m.Deliveries <- Delivery{d.Record, d.Receipt, c}:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Next returns the next delivery.
func (m *Member) Next() Delivery {
	m.t.Helper()
	return Await(m.t, m.Deliveries, "a delivery")
}

// Expect acks the next deliveries, whose IDs must be those given, joined by spaces.
func (m *Member) Expect(ids string) {
	m.t.Helper()
	for want := range strings.FieldsSeq(ids) {
		d := m.Next()
		if d.ID != want {
			m.t.Fatalf("got %s in place of %s, of %s", d.ID, want, ids)
		}
		d.Ack()
	}
}

// Leave leaves in good order.
func (m *Member) Leave() {
	m.t.Helper()
	Must(m.t, m.TryLeave())
}

// TryLeave is Leave for a broker that may fail.
func (m *Member) TryLeave() error {
	m.t.Helper()
	m.leave()
	Await(m.t, m.Done, "Consume to return")
	return m.Err
}
