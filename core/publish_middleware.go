package core

import (
	"context"
	"maps"
	"slices"
)

// PublishFunc is a function that is a [Publisher].
type PublishFunc func(ctx context.Context, to Destination, msgs ...*Message) error

// Publish calls f.
func (f PublishFunc) Publish(ctx context.Context, to Destination, msgs ...*Message) error {
	return f(ctx, to, msgs...)
}

// PublishMiddleware wraps a publish. It gets copies of the messages, with their
// IDs set and headers not nil, and may change all of them but the bytes of a
// body, which it may only replace. For an async publish, next returns as soon as
// the messages are queued.
type PublishMiddleware func(next PublishFunc) PublishFunc

// WrapPublisher returns p inside middleware. The first is the outermost.
func WrapPublisher(p Publisher, mws ...PublishMiddleware) Publisher {
	next := chainPublish(p.Publish, mws)
	return PublishFunc(func(ctx context.Context, to Destination, msgs ...*Message) error {
		return next.withCopies(ctx, to, msgs)
	})
}

func chainPublish(next PublishFunc, mws []PublishMiddleware) PublishFunc {
	for _, mw := range slices.Backward(mws) {
		next = mw(next)
	}
	return next
}

// withCopies calls f with messages of its own, so the caller's can stay on its stack.
func (f PublishFunc) withCopies(ctx context.Context, to Destination, msgs []*Message) error {
	copies, pointers := make([]Message, len(msgs)), make([]*Message, len(msgs))
	for i, m := range msgs {
		if m == nil {
			return whichMessage(i, len(msgs), invalid("the message is nil"))
		}
		own := &copies[i]
		*own, pointers[i] = *m, own
		if own.ID == "" {
			own.ID = NewID()
		}
		if own.CorrelationID == "" {
			own.CorrelationID = CorrelationIDFrom(ctx)
		}
		if own.Headers = maps.Clone(m.Headers); own.Headers == nil {
			own.Headers = map[string]string{}
		}
	}
	return f(ctx, to, pointers...)
}

// receiptKey carries an async call's receipt through the middleware.
type receiptKey struct{ bus *Bus }

// publishIntercepted is what the bus's middleware wraps.
func (b *Bus) publishIntercepted(ctx context.Context, to Destination, msgs ...*Message) error {
	dest, err := b.admit(to)
	if err != nil {
		return err
	}
	if receipt, ok := ctx.Value(receiptKey{b}).(*Receipt); ok && receipt.hold() {
		defer receipt.release(nil)
		return b.enqueue(ctx, dest.Destination, msgs, receipt)
	}
	return b.publish(ctx, dest.Destination, msgs)
}
