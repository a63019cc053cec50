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
	"github.com/ferry/ferry/internal/lazy"
)

// Call sends req and returns the first reply. It fails with an [*Error] if the
// server did, and with the context's error if that ends first.
//
// It does not change req. The request's ReplyTo is replaced; its ExpiresAt, if
// set, can only shorten the deadline.
func (c *Client) Call(ctx context.Context, to core.Destination, req *core.Message) (*core.Message, error) {
	k, err := c.newCall(ctx, req)
	if err != nil {
		return nil, err
	}
	if err = k.send(to, req); err == nil {
		if err = k.wait(); err != nil {
			err = fmt.Errorf("rpc: no reply from %s: %w", core.NameOf(to), err)
		}
	}
	k.end()
	// A reply may overtake a confirmation that never comes.
	if k.reply == nil {
		return nil, cmp.Or(k.err, err)
	}
	return k.open(k.reply)
}

// Gather sends req when the loop starts, usually to a topic, and yields each
// server's reply or [*Error] as it comes. The deadline ends the loop without an
// error; break to end it sooner. Any other error is yielded last.
func (c *Client) Gather(ctx context.Context, to core.Destination, req *core.Message) iter.Seq2[*core.Message, error] {
	return func(yield func(*core.Message, error) bool) {
		k, err := c.newCall(ctx, req)
		if err != nil {
			yield(nil, err)
			return
		}
		k.gathered = &gathered{seen: make(map[string]bool)}
		defer k.end()
		if err := k.send(to, req); err != nil {
			k.end()
			yield(nil, cmp.Or(k.err, err))
			return
		}
		var ended error
		for ended == nil {
			if ended = cmp.Or(k.wait(), k.ctx.Err()); ended != nil {
				k.end()
			}
			for _, reply := range k.takeGathered() {
				if !yield(k.open(reply)) {
					return
				}
			}
		}
		switch {
		case k.err != nil:
			yield(nil, k.err)
		case !errors.Is(ended, context.DeadlineExceeded):
			yield(nil, fmt.Errorf("rpc: %w", ended))
		}
	}
}

// call is a request in flight.
type call struct {
	client            *Client
	id, correlationID string
	// ctx has a deadline of its own only if the caller's does not serve.
	ctx lazy.Context
	// alarm is nil after end.
	alarm *alarm

	// The client's mutex guards these. They do not change after end.
	reply    *core.Message
	gathered *gathered // nil unless every reply is wanted
	err      error
}

type gathered struct {
	replies []*core.Message
	seen    map[string]bool
}

func (c *Client) newCall(ctx context.Context, req *core.Message) (*call, error) {
	if req == nil {
		return nil, fmt.Errorf("rpc: %w request: it is nil", core.ErrInvalid)
	}
	k := &call{client: c, ctx: lazy.Context{Parent: ctx}, id: c.newCallID(), correlationID: cmp.Or(req.CorrelationID, core.CorrelationIDFrom(ctx))}
	if len(k.correlationID) > core.MaxFieldSize {
		return nil, fmt.Errorf("rpc: %w: the correlation ID has %d bytes, and the limit is %d", core.ErrTooLarge, len(k.correlationID), core.MaxFieldSize)
	}
	deadline, inherited := ctx.Deadline()
	if !inherited {
		deadline = time.Now().Add(c.timeout)
		k.ctx.Until = deadline
	}
	if !req.ExpiresAt.IsZero() && req.ExpiresAt.Before(deadline) {
		k.ctx.Until = req.ExpiresAt
	}
	k.alarm = c.alarms.Get().(*alarm)
	return k, nil
}

func (k *call) send(to core.Destination, req *core.Message) error {
	c := k.client
	c.mu.Lock()
	err := c.closed
	c.calls[k.id] = k
	c.mu.Unlock()
	if err != nil {
		return err
	}
	request := k.request(req)
	return c.bus.Publish(&k.ctx, to, &request)
}

func (k *call) request(req *core.Message) core.Message {
	m := *req
	// A JMS server may answer with the request's ID instead of its correlation ID.
	m.ID, m.CorrelationID = cmp.Or(req.ID, k.id), k.id
	m.ReplyTo = k.client.inbox.ReplyAddress()
	m.ExpiresAt, _ = k.ctx.Deadline()
	if k.correlationID != "" {
		m.Headers = make(map[string]string, len(req.Headers)+1)
		maps.Copy(m.Headers, req.Headers)
		m.Headers[headerCorrelationID] = k.correlationID
	}
	return m
}

// wait returns nil when there is a reply, or the client has failed the call.
func (k *call) wait() error { return k.alarm.wait(k.ctx.Parent, k.ctx.Until) }

// accept is called with the client's mutex held.
func (k *call) accept(reply *core.Message) {
	switch g := k.gathered; {
	case g == nil:
		k.reply = cmp.Or(k.reply, reply)
	case reply.ID == "" || !g.seen[reply.ID]:
		g.seen[reply.ID] = true
		g.replies = append(g.replies, reply)
	}
	k.alarm.ring()
}

// fail is called with the client's mutex held.
func (k *call) fail(err error) {
	if k.ctx.Err() == nil {
		k.err = err
		k.ctx.Cancel(nil)
		k.alarm.ring()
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
	if k.alarm == nil {
		return
	}
	c := k.client
	c.mu.Lock()
	delete(c.calls, k.id)
	c.mu.Unlock()
	k.ctx.End()
	k.alarm.silence()
	c.alarms.Put(k.alarm)
	k.alarm = nil
}

// open turns a reply into what the caller sees.
func (k *call) open(reply *core.Message) (*core.Message, error) {
	if code, failed := reply.Headers[headerCode]; failed {
		return nil, &Error{Code: cmp.Or(Code(code), CodeUnknown), Message: string(reply.Body)}
	}
	reply.CorrelationID = cmp.Or(k.correlationID, k.id)
	return reply, nil
}
