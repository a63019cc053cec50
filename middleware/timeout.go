package middleware

import (
	"context"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/internal/lazy"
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
			timed := &lazy.Context{Parent: ctx, Until: time.Now().Add(d)}
			defer timed.End()
			return next(timed, m)
		}
	}
}
