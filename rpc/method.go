package rpc

import (
	"context"
	"fmt"
	"iter"

	"github.com/ferry/ferry/core"
)

// Method is a typed call, declared once for both its callers and its servers.
type Method[Request, Response any] struct {
	// To is where requests go.
	To core.Destination
	// Subject, if set, is given to each request, for groups to select by.
	Subject string
	// Codec encodes both directions. Nil means [core.JSON].
	Codec core.Codec
}

// Call is [Client.Call] with values.
func (m Method[Request, Response]) Call(ctx context.Context, c *Client, req Request) (Response, error) {
	msg, err := m.encodeRequest(req)
	if err != nil {
		return m.decodeReply(nil, err)
	}
	return m.decodeReply(c.Call(ctx, m.To, msg))
}

// Gather is [Client.Gather] with values.
func (m Method[Request, Response]) Gather(ctx context.Context, c *Client, req Request) iter.Seq2[Response, error] {
	return func(yield func(Response, error) bool) {
		msg, err := m.encodeRequest(req)
		if err != nil {
			yield(m.decodeReply(nil, err))
			return
		}
		for reply, err := range c.Gather(ctx, m.To, msg) {
			if !yield(m.decodeReply(reply, err)) {
				return
			}
		}
	}
}

// Serve is [Serve] with values. A request that does not decode is answered with
// [CodeInvalidArgument].
func (m Method[Request, Response]) Serve(publisher core.Publisher, fn func(context.Context, Request) (Response, error)) core.Handler {
	return Serve(publisher, func(ctx context.Context, msg *core.Message) (*core.Message, error) {
		var req Request
		if err := m.codec().Unmarshal(msg.Body, &req); err != nil {
			return nil, Errorf(CodeInvalidArgument, "decoding the request: %v", err)
		}
		res, err := fn(ctx, req)
		if err != nil {
			return nil, err
		}
		reply, err := m.encode(res)
		if err != nil {
			return nil, Errorf(CodeInternal, "encoding the reply: %v", err)
		}
		return reply, nil
	})
}

func (m Method[Request, Response]) codec() core.Codec {
	if m.Codec == nil {
		return core.JSON
	}
	return m.Codec
}

func (m Method[Request, Response]) encode(v any) (*core.Message, error) {
	body, err := m.codec().Marshal(v)
	if err != nil {
		return nil, err
	}
	return &core.Message{Headers: map[string]string{core.HeaderContentType: m.codec().ContentType()}, Body: body}, nil
}

func (m Method[Request, Response]) encodeRequest(req Request) (*core.Message, error) {
	msg, err := m.encode(req)
	if err != nil {
		return nil, fmt.Errorf("rpc: %w request: %w", core.ErrInvalid, err)
	}
	msg.Subject = m.Subject
	return msg, nil
}

func (m Method[Request, Response]) decodeReply(reply *core.Message, err error) (Response, error) {
	var res, none Response
	if err != nil {
		return none, err
	}
	if err := m.codec().Unmarshal(reply.Body, &res); err != nil {
		return none, fmt.Errorf("rpc: decoding the reply: %w", err)
	}
	return res, nil
}
