package middleware

import (
	"context"
	"time"

	"github.com/ferry/ferry/core"
)

// Timeout ends the handler's context after d; zero or less sets no limit. It
// waits for the handler and returns its result, since abandoning one would let
// two messages of a key run at once.
func Timeout(d time.Duration) core.Middleware {
	return func(next core.Handler) core.Handler {
		if d <= 0 {
			return next
		}
		return func(ctx context.Context, m *core.Message) error {
			ctx, cancel := context.WithTimeout(ctx, d)
			defer cancel()
			return next(ctx, m)
		}
	}
}
