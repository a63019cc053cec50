package watermill

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
)

// originalKey carries the fields that a Watermill message has no place for.
type originalKey struct{}

// Middleware returns Watermill's middleware as Ferry's. The first is the outermost.
// The handler sees what it changes in the message and its context, and errors
// pass through as they are, so [core.Permanent] and its like still work.
//
// Ack and Nack take effect once the middleware returns, and only Nack overrules
// its result. Messages that it produces are an error: a route has no publisher.
func Middleware(mws ...message.HandlerMiddleware) core.Middleware {
	return func(next core.Handler) core.Handler {
		h := func(msg *message.Message) ([]*message.Message, error) {
			m := fromWatermill(msg)
			if o, ok := msg.Context().Value(originalKey{}).(*core.Message); ok {
				m.Time, m.DeliverAt, m.ExpiresAt, m.Priority, m.Attempt = o.Time, o.DeliverAt, o.ExpiresAt, o.Priority, o.Attempt
			}
			return nil, next(msg.Context(), m)
		}
		for _, mw := range slices.Backward(mws) {
			h = mw(h)
		}
		return func(ctx context.Context, m *core.Message) error {
			msg := toWatermill(context.WithValue(ctx, originalKey{}, m), m)
			produced, err := h(msg)
			switch {
			case err != nil:
				return err
			case len(produced) > 0:
				return message.ErrOutputInNoPublisherHandler
			case !msg.Ack():
				return errNacked
			}
			return nil
		}
	}
}
