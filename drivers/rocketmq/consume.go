package rocketmq

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// routeInterval is how often a member looks for new queues and returning brokers.
const routeInterval = 15 * time.Second

// membership is a member's stay on a fixed set of queues and brokers.
type membership struct {
	d      *rocketMQ
	req    driver.Membership
	engine driver.Member
	topic  *topic
	// queues are those to read: all of the topic's, or an inbox's one.
	queues     []remoting.Queue
	inbox      inbox
	voidBefore int64

	// The rest is for durable sources.
	group string
	id    memberID
	start logkit.Cursor
}

// attendance is a member's work on one broker, over a connection of its own.
type attendance interface {
	// run serves claims until leave ends and they are given up, or until ctx ends.
	run(ctx, leave context.Context) error
}

func (d *rocketMQ) Consume(ctx context.Context, req driver.Membership, member driver.Member) error {
	var once sync.Once
	ready := func(address string) { once.Do(func() { member.Ready(address) }) }
	t := d.known(d.names.topic(req.Source.Destination))
	for {
		var err error
		if t == nil || req.Source.Kind == driver.Reply {
			if req.Spec, err = d.Declare(ctx, req.Source, req.Spec); err != nil {
				return err
			}
		}
		m, err := d.newMembership(ctx, req, member)
		if err != nil {
			return err
		}
		if err := m.run(ctx, ready); err != nil {
			return err
		}
		select {
		case <-req.Stop:
			return nil
		default:
		}
		// The queues have changed.
		if t = nil; !req.Source.Durable() {
			member.Gap(errors.New("rocketmq: the topic's queues or brokers have changed"))
		}
	}
}

func (d *rocketMQ) newMembership(ctx context.Context, req driver.Membership, member driver.Member) (*membership, error) {
	src := req.Source
	t, err := d.topic(ctx, src.Destination, req.Spec)
	if err != nil {
		return nil, err
	}
	m := &membership{d: d, req: req, engine: member, topic: t, queues: t.queues}
	if len(t.queues) == 0 {
		return nil, driver.Refused(errors.New("rocketmq: topic " + t.name + " is not readable on any broker"))
	}
	switch {
	case src.Kind == driver.Reply:
		m.inbox = inboxIn(d.cluster.healthy(t.open), src.Name)
		m.queues = []remoting.Queue{m.inbox.queue}
	case src.Durable():
		m.group, m.id = d.names.group(src), newMemberID(d.lease)
		m.start, err = parseCursor(req.Spec.Start)
	}
	if !src.Attached {
		m.voidBefore = d.catalog.voidBefore(t.name, m.group)
	}
	return m, err
}

// run returns nil after leaving in good order, when asked to or when the queues change.
func (m *membership) run(ctx context.Context, ready func(replyAddress string)) error {
	conns, attendances, err := m.attendAll(ctx)
	defer func() {
		for _, conn := range conns {
			conn.Close()
		}
	}()
	if err != nil {
		return err
	}
	if m.inbox.tag != "" {
		ready(m.inbox.String())
	} else {
		ready("")
	}

	group, running := errgroup.WithContext(ctx)
	leave, startLeaving := context.WithCancel(running)
	defer startLeaving()
	for _, a := range attendances {
		group.Go(func() error { return a.run(running, leave) })
	}
	group.Go(func() error {
		m.awaitChange(leave, conns)
		startLeaving()
		return nil
	})
	select {
	case <-m.req.Stop:
		startLeaving()
	case <-leave.Done():
	}
	return group.Wait()
}

// attendAll joins on every broker that is up. The caller closes the connections.
func (m *membership) attendAll(ctx context.Context) (map[string]*remoting.Conn, []attendance, error) {
	var mu sync.Mutex
	conns := map[string]*remoting.Conn{}
	var attendances []attendance
	err := m.d.onReachable(ctx, brokersOf(m.queues), m.d.cluster.dial, func(ctx context.Context, broker string, conn *remoting.Conn) error {
		attend := m.listen
		if m.req.Source.Durable() {
			attend = m.join
		}
		a, err := attend(ctx, conn, queuesOn(m.queues, broker))
		mu.Lock()
		defer mu.Unlock()
		conns[broker], attendances = conn, append(attendances, a)
		return err
	})
	if err != nil && m.inbox.tag != "" && ctx.Err() == nil {
		m.d.cluster.shun(m.inbox.queue.BrokerName)
	}
	return conns, attendances, err
}

// awaitChange returns when ctx ends, the topic has other queues, or a broker is back.
func (m *membership) awaitChange(ctx context.Context, attended map[string]*remoting.Conn) {
	if m.inbox.tag != "" {
		<-ctx.Done()
		return
	}
	for sleep(ctx, routeInterval) == nil {
		// Reading goes on while the name servers are away.
		t, err := m.d.locate(ctx, m.req.Source.Destination, m.req.Spec, false)
		if err != nil {
			continue
		}
		isBack := func(broker string) bool { return attended[broker] == nil && m.d.cluster.ping(ctx, broker) == nil }
		if !slices.Equal(t.queues, m.queues) || slices.ContainsFunc(brokersOf(t.queues), isBack) {
			return
		}
	}
}

// whileAlive returns a context that also ends with the connection, and a way to
// end it with another cause.
func whileAlive(ctx context.Context, conn *remoting.Conn) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(conn.Alive(), func() { cancel(context.Cause(conn.Alive())) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}
