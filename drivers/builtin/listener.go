package builtin

import (
	"context"
	"fmt"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// listener is the feed of a live subscriber or an inbox. It is always in memory.
type listener struct {
	limit             int
	arrived, overflow chan struct{}

	mu             sync.Mutex
	records        ring[*driver.Record]
	bytes, dropped int
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// offer adds records, and drops the oldest beyond the limit, but never the last.
func (l *listener) offer(records []*driver.Record) {
	l.mu.Lock()
	for _, r := range records {
		l.records.push(r)
		l.bytes += r.Size()
		for l.bytes > l.limit && l.records.len > 1 {
			l.bytes -= l.records.pop().Size()
			l.dropped++
			signal(l.overflow)
		}
	}
	l.mu.Unlock()
	signal(l.arrived)
}

func (l *listener) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	for ctx.Err() == nil {
		l.mu.Lock()
		n, bytes := 0, 0
		for ; n < len(into) && bytes < fetchBytes && l.records.len > 0; n++ {
			into[n] = driver.Delivery{Record: l.records.pop()}
			bytes += into[n].Record.Size()
		}
		l.bytes -= bytes
		l.mu.Unlock()
		if n > 0 || len(into) == 0 {
			return n, nil
		}
		select {
		case <-l.arrived:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

// Ack has nothing to do: a listener's credit is the engine's next Fetch.
func (l *listener) Ack(uint64) {}

func (l *listener) reportGap(engine driver.Member) {
	l.mu.Lock()
	dropped := l.dropped
	l.dropped = 0
	l.mu.Unlock()
	if dropped > 0 {
		engine.Gap(fmt.Errorf("the subscriber fell behind by more than live_bytes=%d, and %d messages were dropped", l.limit, dropped))
	}
}

// listen is Consume for a live subscriber or an inbox.
func (c *conn) listen(ctx context.Context, req driver.Membership, engine driver.Member) error {
	l := &listener{limit: c.broker.options.LiveBytes, arrived: make(chan struct{}, 1), overflow: make(chan struct{}, 1)}
	attach, replyAddress := c.attachLive, ""
	if req.Source.Kind == driver.Reply {
		attach, replyAddress = c.attachInbox, req.Source.Name
	}
	detach, err := attach(req.Source, l)
	if err != nil {
		return err
	}
	defer detach()
	engine.Ready(replyAddress)

	lost, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	served := make(chan struct{})
	go func() {
		defer close(served)
		engine.Serve(driver.Claim{Feed: l, Revoked: context.Background(), Lost: lost})
	}()
	for stopped := c.broker.stopped(); ; {
		select {
		case <-l.overflow:
			l.reportGap(engine)
		case <-stopped:
			lose(c.broker.err())
			stopped = nil
		case <-served:
			l.reportGap(engine)
			return context.Cause(lost)
		}
	}
}

func (c *conn) attachLive(src driver.Source, l *listener) (detach func(), err error) {
	d, _, err := c.lock(src)
	if err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	d.listeners = append(d.listeners, l)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.listeners = without(d.listeners, l)
	}, nil
}

func (c *conn) attachInbox(src driver.Source, l *listener) (detach func(), err error) {
	if err := c.broker.err(); err != nil {
		return nil, err
	}
	ns := c.home
	ns.mu.Lock()
	defer ns.mu.Unlock()
	// A client that rejoins may be here before its old connection is seen to end.
	ns.inboxes[src.Name] = l
	return func() {
		ns.mu.Lock()
		defer ns.mu.Unlock()
		if ns.inboxes[src.Name] == l {
			delete(ns.inboxes, src.Name)
		}
	}, nil
}

func (ns *namespace) reply(inbox string, records []*driver.Record) {
	ns.mu.RLock()
	l := ns.inboxes[inbox]
	ns.mu.RUnlock()
	if l != nil {
		l.offer(records)
	}
}
