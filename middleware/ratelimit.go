package middleware

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/ferry/ferry/core"
)

// RateLimit makes each message wait for the limiter, which routes may share. A
// message whose context would end first is postponed, and spends no attempt.
func RateLimit(limiter *rate.Limiter) core.Middleware {
	return func(next core.Handler) core.Handler {
		return func(ctx context.Context, m *core.Message) error {
			if err := limiter.Wait(ctx); err != nil {
				return fmt.Errorf("rate limit: %w: %w", err, core.Postpone(time.Second))
			}
			return next(ctx, m)
		}
	}
}
