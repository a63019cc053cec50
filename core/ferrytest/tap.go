package ferrytest

import (
	"context"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// A tap sits between the engine and the broker, to inject faults and keep count.
type tap struct {
	driver.Driver

	mu     sync.Mutex
	faults map[driver.Destination][]fault
	// connected ends at a disconnect, and consuming counts the calls on it.
	connected context.Context
	cut       context.CancelFunc
	consuming *sync.WaitGroup
	tally
}

type fault struct {
	refusal   error
	duplicate bool
}

func newTap() *tap {
	t := &tap{faults: map[driver.Destination][]fault{}, tally: newTally()}
	t.reconnect()
	return t
}

func (t *tap) wrap(d driver.Driver) driver.Driver {
	t.Driver = d
	return t
}

func (t *tap) plan(to driver.Destination, f fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults[to] = append(t.faults[to], f)
}

func (t *tap) disconnect() {
	t.mu.Lock()
	t.cut()
	consuming := t.consuming
	t.mu.Unlock()
	consuming.Wait()
}

func (t *tap) reconnect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.connected == nil || t.connected.Err() != nil {
		t.connected, t.cut = context.WithCancel(context.Background())
		t.consuming = new(sync.WaitGroup)
	}
}

func (t *tap) Ping(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.connected.Err() != nil {
		return errDisconnected
	}
	return t.Driver.Ping(ctx)
}

func (t *tap) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	t.mu.Lock()
	f := fault{}
	if t.connected.Err() != nil {
		f.refusal = driver.NotSent(errDisconnected)
	} else if planned := t.faults[to]; len(planned) > 0 {
		f, t.faults[to] = planned[0], planned[1:]
	}
	listeners := t.listenersOf(to)
	t.mu.Unlock()
	if f.refusal != nil {
		return f.refusal
	}
	if f.duplicate {
		records = slices.Concat(records, records)
	}
	if err := t.Driver.Send(ctx, to, spec, records); err != nil {
		return err
	}
	t.update(func() { t.sent(to, records, listeners) })
	return nil
}

func (t *tap) Consume(ctx context.Context, req driver.Membership, inner driver.Member) error {
	t.mu.Lock()
	connected, consuming := t.connected, t.consuming
	t.subscribed[subscription{req.Source, req.Stop}] = req.Spec
	if connected.Err() != nil {
		t.mu.Unlock()
		return errDisconnected
	}
	consuming.Add(1)
	t.mu.Unlock()
	defer consuming.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(connected, cancel)()
	m := &member{Member: inner, tap: t, source: req.Source}
	defer t.update(func() { delete(t.members, m) })
	// The tally expects a live subscriber to be sent everything.
	req.Spec.Subjects = nil
	err := t.Driver.Consume(ctx, req, m)
	if connected.Err() != nil {
		return errDisconnected
	}
	return err
}

// update changes the tally.
func (t *tap) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

// member counts what one Consume call fetches and acks.
type member struct {
	driver.Member
	tap    *tap
	source driver.Source
	// owed has the due time of each record sent to a live subscriber or inbox.
	owed  []int64
	acked int
}

func (m *member) Ready(replyAddress string) {
	m.tap.update(func() {
		if m.source.Kind == driver.Reply {
			m.source.Name = replyAddress
		}
		m.tap.members[m] = struct{}{}
	})
	m.Member.Ready(replyAddress)
}

func (m *member) Serve(claim driver.Claim) {
	f := &feed{Feed: claim.Feed, member: m}
	defer m.tap.update(func() { m.tap.unacked -= f.unacked })
	claim.Feed = f
	m.Member.Serve(claim)
}

type feed struct {
	driver.Feed
	member  *member
	unacked int
}

func (f *feed) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	n, err := f.Feed.Fetch(ctx, into)
	f.count(n)
	return n, err
}

func (f *feed) Ack(receipt uint64) {
	f.Feed.Ack(receipt)
	f.count(-1)
}

func (f *feed) count(unacked int) {
	t := f.member.tap
	t.update(func() {
		f.unacked += unacked
		t.unacked += unacked
		f.member.acked += max(-unacked, 0)
	})
}
