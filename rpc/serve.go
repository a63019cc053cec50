package rpc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/internal/lazy"
)

var errNoReplyAddress = errors.New("rpc: the request has no reply address")

// Serve returns a handler that answers each request with what fn returns, before
// the request is acked. The reply keeps its Key, Subject, Headers, Body and Time;
// nil is an empty reply. The context of fn has the caller's deadline.
//
// An error or a panic goes to the caller as an [*Error] and is not retried. The
// request is delivered again only if fn postpones it, is cancelled by a shutdown,
// or its reply cannot be sent. One with no reply address is dead-lettered unserved.
func Serve(publisher core.Publisher, fn func(context.Context, *core.Message) (*core.Message, error)) core.Handler {
	s := &server{publisher: publisher, fn: fn, logger: slog.Default()}
	if bus, ok := publisher.(*core.Bus); ok {
		s.logger = bus.Logger()
	}
	return s.handle
}

type server struct {
	publisher core.Publisher
	fn        func(context.Context, *core.Message) (*core.Message, error)
	logger    *slog.Logger
}

func (s *server) handle(delivery context.Context, req *core.Message) error {
	if req.ReplyTo == "" {
		return core.Permanent(errNoReplyAddress)
	}
	// These are read first, as fn may change the request.
	to := envelope{address: req.ReplyTo, id: replyID(delivery, req), correlationID: cmp.Or(req.CorrelationID, req.ID)}
	ctx := delivery
	if !req.ExpiresAt.IsZero() {
		timed := &lazy.Context{Parent: ctx, Until: req.ExpiresAt, Cause: errCallerGone}
		defer timed.End()
		ctx = timed
	}

	reply, err := s.run(restoreCorrelation(ctx, req))
	switch {
	case callerGone(ctx):
		return nil
	case err != nil && (core.IsPostponed(err) || errors.Is(delivery.Err(), context.Canceled)):
		return err
	case err != nil:
		reply = errorReply(err)
	}
	if errors.Is(delivery.Err(), context.DeadlineExceeded) {
		// A timeout of the server's own must not keep the outcome from the caller.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), DefaultTimeout)
		defer cancel()
	}
	return s.answer(ctx, to, reply)
}

var errCallerGone = fmt.Errorf("rpc: the caller has stopped waiting: %w", context.DeadlineExceeded)

func callerGone(ctx context.Context) bool {
	return ctx.Err() != nil && errors.Is(context.Cause(ctx), errCallerGone)
}

func (s *server) run(ctx context.Context, req *core.Message) (reply *core.Message, err error) {
	defer func() {
		if value := recover(); value != nil {
			s.logger.ErrorContext(ctx, "rpc: the handler panicked", "id", req.ID, "panic", value, "stack", string(debug.Stack()))
			err = Errorf(CodeInternal, "panic: %v", value)
		}
	}()
	return s.fn(ctx, req)
}

// restoreCorrelation works on a copy, since middleware may serve req again.
func restoreCorrelation(ctx context.Context, req *core.Message) (context.Context, *core.Message) {
	id, ok := req.Headers[headerCorrelationID]
	if !ok || len(id) > core.MaxFieldSize {
		return ctx, req
	}
	restored := *req
	restored.CorrelationID, restored.Headers = id, maps.Clone(req.Headers)
	delete(restored.Headers, headerCorrelationID)
	return core.WithCorrelationID(ctx, id), &restored
}

// envelope is the part of a reply that the request decides.
type envelope struct {
	address, id, correlationID string
}

// replyID is the same each time that one group answers one request, so that
// Gather can drop the repeats. Otherwise it is empty, for a fresh one.
func replyID(ctx context.Context, req *core.Message) string {
	source := core.SourceFrom(ctx)
	if _, isQueue := source.(core.Queue); isQueue || source == nil || core.IsLive(source) || req.ID == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(core.NameOf(source) + "\x00" + req.ID + "\x00" + req.CorrelationID))
	return hex.EncodeToString(sum[:16])
}

func (s *server) answer(ctx context.Context, to envelope, reply *core.Message) error {
	err := s.publish(ctx, to, reply)
	if refused(err) {
		code := CodeInternal
		if errors.Is(err, core.ErrTooLarge) {
			code = CodeTooLarge
		}
		err = s.publish(ctx, to, errorReply(Errorf(code, "the reply was refused: %v", err)))
	}
	if err == nil || errors.Is(err, core.ErrNotFound) || callerGone(ctx) {
		return nil
	}
	err = fmt.Errorf("rpc: sending the reply: %w", err)
	if refused(err) {
		return core.Permanent(err)
	}
	return err
}

func refused(err error) bool {
	return err != nil && !errors.Is(err, core.ErrNotFound) &&
		(errors.Is(err, core.ErrTooLarge) || errors.Is(err, core.ErrInvalid) || errors.Is(err, core.ErrRefused))
}

func (s *server) publish(ctx context.Context, to envelope, reply *core.Message) error {
	m := core.Message{ID: to.id, CorrelationID: to.correlationID}
	if reply != nil {
		m.Key, m.Subject, m.Headers, m.Body, m.Time = reply.Key, reply.Subject, reply.Headers, reply.Body, reply.Time
	}
	// A call that is not through the interface allocates none of its arguments.
	if bus, ok := s.publisher.(*core.Bus); ok {
		return bus.Publish(ctx, core.ReplyTo(to.address), &m)
	}
	return s.publisher.Publish(ctx, core.ReplyTo(to.address), new(m))
}
