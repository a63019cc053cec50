package middleware

import (
	"context"

	"github.com/ferry/ferry/core"
)

// Correlation gives the handled message's correlation ID, or else its ID, to
// whatever is published with the handler's context and has none of its own.
func Correlation() core.Middleware {
	return func(next core.Handler) core.Handler {
		return func(ctx context.Context, m *core.Message) error {
			id := m.CorrelationID
			if id == "" {
				id = m.ID
			}
			// A plain client may exceed the limit, which would fail every publish.
			if id != "" && len(id) <= core.MaxFieldSize {
				ctx = core.WithCorrelationID(ctx, id)
			}
			return next(ctx, m)
		}
	}
}
