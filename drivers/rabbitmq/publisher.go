package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

// maxPublishers bounds the channels that publish, and so the destinations that
// can have a batch in flight at once.
const maxPublishers = 256

var (
	errNacked   = errors.New("rabbitmq: the broker did not accept the message; the queue may be full or have no leader")
	errReturned = errors.New("rabbitmq: the queue does not exist")
)

// outgoing is a message and its route.
type outgoing struct {
	exchange, key string
	mandatory     bool
	message       amqp.Publishing
}

// publishers lends each batch a channel to itself, so that a return or a closed
// channel is blamed on no other.
type publishers struct {
	connections *connections
	busy        chan struct{} // a semaphore

	mu   sync.Mutex
	idle []*publisher
}

func newPublishers(cs *connections) *publishers {
	return &publishers{connections: cs, busy: make(chan struct{}, maxPublishers)}
}

// publisher is a channel in confirm mode.
type publisher struct {
	*channel
	returned     chan map[returnKey]bool // gives the returns since it was last read
	lastReturned map[returnKey]bool      // those that were unread when returned was closed
	headers      amqp.Table
	confirms     []*amqp.DeferredConfirmation
}

type returnKey struct{ queue, id string }

// publishOne sends a message and waits for its confirm.
func (ps *publishers) publishOne(ctx context.Context, out outgoing) error {
	errs := ps.publish(ctx, 1, func(int, amqp.Table) outgoing { return out })
	switch {
	case errs == nil:
		return nil
	case errors.Is(errs[0], driver.ErrRefused):
		return errs[0]
	case isRefusal(errs[0]):
		return driver.Refused(errs[0])
	case absent(errs[0]):
		return driver.NotSent(errs[0])
	}
	return errs[0]
}

// publish sends n messages back to back, and then waits for their confirms. It
// returns nil, or an outcome for each. build may be asked twice for a message,
// and may use the table, which is free again by the next call.
func (ps *publishers) publish(ctx context.Context, n int, build func(i int, headers amqp.Table) outgoing) driver.SendErrors {
	p, err := ps.take(ctx)
	if err != nil {
		if !errors.Is(err, driver.ErrRefused) {
			err = driver.NotSent(err)
		}
		return failFrom(nil, n, 0, err)
	}
	errs := p.publish(ctx, n, build)
	// After giving up, confirms and returns of this batch may still arrive.
	ps.give(p, errs == nil || ctx.Err() == nil)
	return errs
}

func (ps *publishers) take(ctx context.Context) (*publisher, error) {
	select {
	case ps.busy <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ps.mu.Lock()
	for len(ps.idle) > 0 {
		p := ps.idle[len(ps.idle)-1]
		ps.idle[len(ps.idle)-1], ps.idle = nil, ps.idle[:len(ps.idle)-1]
		if !p.IsClosed() && !p.conn.Broken() {
			ps.mu.Unlock()
			if err := p.conn.awaitAllClear(ctx); err != nil {
				ps.give(p, true)
				return nil, err
			}
			return p, nil
		}
	}
	ps.mu.Unlock()

	ch, err := ps.connections.open(ctx, func(ch *channel) error { return ch.Confirm(false) })
	if err != nil {
		<-ps.busy
		return nil, err
	}
	p := &publisher{channel: ch, returned: make(chan map[returnKey]bool), headers: amqp.Table{}}
	// Unbuffered, so that a return is noted before the confirm that follows it is read.
	returns := ch.NotifyReturn(make(chan amqp.Return))
	ch.conn.spawn(func() { p.collect(returns) })
	return p, nil
}

func (ps *publishers) give(p *publisher, reusable bool) {
	if reusable {
		ps.mu.Lock()
		ps.idle = append(ps.idle, p)
		ps.mu.Unlock()
	} else {
		p.discard()
	}
	<-ps.busy
}

func (p *publisher) collect(returns <-chan amqp.Return) {
	var keys map[returnKey]bool
	for {
		select {
		case r, open := <-returns:
			if !open {
				p.lastReturned = keys
				close(p.returned)
				return
			}
			if keys == nil {
				keys = map[returnKey]bool{}
			}
			keys[returnKey{r.RoutingKey, r.MessageId}] = true
		case p.returned <- keys:
			keys = nil
		}
	}
}

func (p *publisher) publish(ctx context.Context, n int, build func(int, amqp.Table) outgoing) (errs driver.SendErrors) {
	defer func() {
		clear(p.confirms)
		p.confirms = p.confirms[:0]
	}()
	if err := p.write(ctx, n, build); err != nil {
		errs = failFrom(errs, n, len(p.confirms), driver.NotSent(err))
	}
	p.awaitConfirms(ctx)
	// Read before the returns, or a confirm that comes now could hide its return.
	for i, confirm := range p.confirms {
		if !confirm.Acked() {
			errs = failAt(errs, n, i, errNacked)
		}
	}
	returned, open := <-p.returned
	if !open {
		returned = p.lastReturned
	}
	if errs == nil && returned == nil {
		return nil
	}

	unconfirmed := errNacked
	if p.IsClosed() {
		// Not classified: the broker may have objected to another message.
		unconfirmed = fmt.Errorf("rabbitmq: %w", cmp.Or[error](p.cause(), amqp.ErrClosed))
	} else if err := ctx.Err(); err != nil {
		unconfirmed = p.conn.explain(err)
	}
	for i := range p.confirms {
		if out := build(i, p.headers); returned[returnKey{out.key, out.message.MessageId}] {
			errs = failAt(errs, n, i, driver.NotSent(fmt.Errorf("%w: %q", errReturned, out.key)))
		} else if errs != nil && errs[i] != nil {
			errs[i] = unconfirmed
		}
	}
	return errs
}

func (p *publisher) write(ctx context.Context, n int, build func(int, amqp.Table) outgoing) error {
	socket := p.conn.socket
	socket.cork()
	defer socket.uncork()
	for i := range n {
		if err := socket.awaitRoom(ctx); err != nil {
			return p.conn.explain(err)
		}
		out := build(i, p.headers)
		confirm, err := p.PublishWithDeferredConfirm(out.exchange, out.key, out.mandatory, false, out.message)
		if err != nil {
			return fmt.Errorf("rabbitmq: %w", p.blame(err))
		}
		p.confirms = append(p.confirms, confirm)
	}
	return nil
}

// awaitConfirms starts with the last, so that it mostly sleeps only once.
func (p *publisher) awaitConfirms(ctx context.Context) {
	for _, confirm := range slices.Backward(p.confirms) {
		select {
		case <-confirm.Done():
		case <-ctx.Done():
			return
		}
	}
}

func failAt(errs driver.SendErrors, n, i int, err error) driver.SendErrors {
	if errs == nil {
		errs = make(driver.SendErrors, n)
	}
	errs[i] = err
	return errs
}

func failFrom(errs driver.SendErrors, n, first int, err error) driver.SendErrors {
	for i := first; i < n; i++ {
		errs = failAt(errs, n, i, err)
	}
	return errs
}
