package middleware

import (
	"cmp"
	"context"

	"github.com/ferry/ferry/core"
)

// Correlation gives the handled message's correlation ID, or else its ID, to
// whatever is published with the handler's context and has none of its own.
func Correlation() core.Middleware {
	return func(next core.Handler) core.Handler {
		return func(ctx context.Context, m *core.Message) error {
			// A plain client may exceed the limit, which would fail every publish.
			if id := cmp.Or(m.CorrelationID, m.ID); id != "" && len(id) <= core.MaxFieldSize {
				ctx = core.WithCorrelationID(ctx, id)
			}
			return next(ctx, m)
		}
	}
}
