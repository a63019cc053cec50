package middleware

import (
	"context"
	"time"

	"github.com/ferry/ferry/core"
)

// Retry calls a failing handler again in this process, up to backoff.Attempts
// calls in all, which together spend one of the broker's attempts. Each call gets
// the message as it arrived. A panic counts as a failure.
//
// It stops when the context ends, and passes on at once an error made by
// [core.Permanent], [core.RetryAfter] or [core.Postpone].
func Retry(backoff core.Backoff) core.Middleware {
	backoff = backoff.WithDefaults()
	return func(next core.Handler) core.Handler {
		next = core.Recover(next)
		return func(ctx context.Context, m *core.Message) error {
			original := takeSnapshot(m)
			defer original.release()
			for tries := 1; ; tries++ {
				err := next(ctx, m)
				lastTry := backoff.Attempts != core.Forever && tries >= backoff.Attempts
				if err == nil || lastTry || !core.Retryable(err) || !sleep(ctx, backoff.Delay(tries)) {
					return err
				}
				m = original.restore()
			}
		}
	}
}

// sleep reports whether ctx outlasted the wait.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
