package middleware

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/ferry/ferry/core"
)

var errNoResult = errors.New("the handler ended its goroutine")

// CircuitBreaker stops calling a handler that keeps failing. While the circuit is
// open, messages are postponed until it may close, and spend no attempts. All the
// handlers that the result wraps share one circuit.
//
// The zero settings open it for a minute after six failures in a row. Unless
// IsExcluded is set, permanent errors, postponements and cancellations do not
// count, since they say nothing of what the handler depends on.
func CircuitBreaker(settings gobreaker.Settings) core.Middleware {
	if settings.Timeout <= 0 {
		settings.Timeout = time.Minute
	}
	if settings.IsExcluded == nil {
		settings.IsExcluded = func(err error) bool {
			return core.IsPermanent(err) || core.IsPostponed(err) || errors.Is(err, context.Canceled)
		}
	}
	var openUntil atomic.Pointer[time.Time]
	notify := settings.OnStateChange
	settings.OnStateChange = func(name string, from, to gobreaker.State) {
		if to == gobreaker.StateOpen {
			openUntil.Store(new(time.Now().Add(settings.Timeout)))
		}
		if notify != nil {
			notify(name, from, to)
		}
	}
	breaker := gobreaker.NewTwoStepCircuitBreaker[struct{}](settings)
	minWait := min(settings.Timeout, time.Second)

	return func(next core.Handler) core.Handler {
		next = core.Recover(next)
		return func(ctx context.Context, m *core.Message) error {
			done, err := breaker.Allow()
			if err != nil {
				return fmt.Errorf("%w: %w", err, core.Postpone(max(time.Until(*openUntil.Load()), minWait)))
			}
			// A trial that never reported would leave the circuit half open for good.
			err = errNoResult
			defer func() { done(err) }()
			err = next(ctx, m)
			return err
		}
	}
}
