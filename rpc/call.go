package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/ferry/ferry/core"
)

// Call sends req and returns the first reply. It fails with an [*Error] if the
// server did, and with the context's error if that ends first.
//
// It does not change req. The request's ReplyTo is replaced; its ExpiresAt, if
// set, can only shorten the deadline.
func (c *Client) Call(ctx context.Context, to core.Destination, req *core.Message) (*core.Message, error) {
	call := &call{client: c}
	if err := call.start(ctx, to, req); err != nil {
		return nil, err
	}
	<-call.ctx.Done()
	call.end()
	if call.reply == nil {
		return nil, cmp.Or(call.err, fmt.Errorf("rpc: no reply from %s: %w", core.NameOf(to), call.ctx.Err()))
	}
	return call.open(call.reply)
}

// Gather sends req when the loop starts, usually to a topic, and yields each
// server's reply or [*Error] as it comes. The deadline ends the loop without an
// error; break to end it sooner. Any other error is yielded last.
func (c *Client) Gather(ctx context.Context, to core.Destination, req *core.Message) iter.Seq2[*core.Message, error] {
	return func(yield func(*core.Message, error) bool) {
		call := &call{client: c, gathered: &gathered{seen: make(map[string]bool), ready: make(chan struct{}, 1)}}
		if err := call.start(ctx, to, req); err != nil {
			yield(nil, err)
			return
		}
		defer call.end()
		for ended := false; !ended; {
			select {
			case <-call.gathered.ready:
			case <-call.ctx.Done():
				call.end()
				ended = true
			}
			for _, reply := range call.takeGathered() {
				if !yield(call.open(reply)) {
					return
				}
			}
		}
		switch err := call.ctx.Err(); {
		case call.err != nil:
			yield(nil, call.err)
		case !errors.Is(err, context.DeadlineExceeded):
			yield(nil, fmt.Errorf("rpc: %w", err))
		}
	}
}

// call is a request in flight. Its context ends when its outcome is known.
type call struct {
	client            *Client
	id, correlationID string
	ctx               context.Context
	cancel            context.CancelFunc

	// The client's mutex guards these. They do not change after end.
	sent     bool
	reply    *core.Message
	gathered *gathered // nil unless every reply is wanted
	err      error
}

type gathered struct {
	replies []*core.Message
	seen    map[string]bool
	ready   chan struct{}
}

func (k *call) start(ctx context.Context, to core.Destination, req *core.Message) error {
	if req == nil {
		return fmt.Errorf("rpc: %w request: it is nil", core.ErrInvalid)
	}
	c := k.client
	k.id, k.correlationID = c.newCallID(), cmp.Or(req.CorrelationID, core.CorrelationIDFrom(ctx))
	if len(k.correlationID) > core.MaxFieldSize {
		return fmt.Errorf("rpc: %w: the correlation ID has %d bytes, and the limit is %d", core.ErrTooLarge, len(k.correlationID), core.MaxFieldSize)
	}
	deadline, inherited := ctx.Deadline()
	if !inherited {
		deadline = time.Now().Add(c.timeout)
	}
	if !req.ExpiresAt.IsZero() && req.ExpiresAt.Before(deadline) {
		deadline, inherited = req.ExpiresAt, false
	}
	if inherited {
		k.ctx, k.cancel = context.WithCancel(ctx)
	} else {
		k.ctx, k.cancel = context.WithDeadline(ctx, deadline)
	}

	c.mu.Lock()
	err := c.closed
	c.calls[k.id] = k
	c.mu.Unlock()
	if err == nil {
		err = c.bus.Publish(k.ctx, to, k.request(req, deadline))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	k.sent = true
	if err != nil || k.reply != nil {
		delete(c.calls, k.id)
		k.cancel()
	}
	if err != nil && k.reply == nil {
		return cmp.Or(k.err, err)
	}
	return nil
}

func (k *call) request(req *core.Message, deadline time.Time) *core.Message {
	m := *req
	// A JMS server may answer with the request's ID instead of its correlation ID.
	m.ID, m.CorrelationID = cmp.Or(req.ID, k.id), k.id
	m.ReplyTo, m.ExpiresAt = k.client.inbox.ReplyAddress(), deadline
	if k.correlationID != "" {
		m.Headers = make(map[string]string, len(req.Headers)+1)
		maps.Copy(m.Headers, req.Headers)
		m.Headers[headerCorrelationID] = k.correlationID
	}
	return &m
}

// accept is called with the client's mutex held.
func (k *call) accept(reply *core.Message) {
	switch g := k.gathered; {
	case g == nil:
		// A reply may overtake the confirmation, and must not abort that publish.
		if k.reply = cmp.Or(k.reply, reply); k.sent {
			k.cancel()
		}
	case reply.ID == "" || !g.seen[reply.ID]:
		g.seen[reply.ID] = true
		g.replies = append(g.replies, reply)
		select {
		case g.ready <- struct{}{}:
		default:
		}
	}
}

// fail is called with the client's mutex held.
func (k *call) fail(err error) {
	if k.ctx.Err() == nil {
		k.err = err
		k.cancel()
	}
}

func (k *call) takeGathered() []*core.Message {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	replies := k.gathered.replies
	k.gathered.replies = nil
	return replies
}

func (k *call) end() {
	k.client.mu.Lock()
	delete(k.client.calls, k.id)
	k.client.mu.Unlock()
	k.cancel()
}

// open turns a reply into what the caller sees.
func (k *call) open(reply *core.Message) (*core.Message, error) {
	if code, failed := reply.Headers[headerCode]; failed {
		return nil, &Error{Code: cmp.Or(Code(code), CodeUnknown), Message: string(reply.Body)}
	}
	reply.CorrelationID = cmp.Or(k.correlationID, k.id)
	return reply, nil
}
