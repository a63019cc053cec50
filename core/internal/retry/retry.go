// Package retry paces the engine's own attempts to reach a broker.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// Patience is how long a call with no deadline keeps trying.
const Patience = time.Minute

// Final reports whether trying again is pointless.
func Final(err error) bool {
	return errors.Is(err, driver.ErrRefused) || errors.Is(err, driver.ErrNotFound) ||
		errors.Is(err, driver.ErrInvalid) || errors.Is(err, errors.ErrUnsupported)
}

// Delay is the wait after the given number of failures in a row.
func Delay(failures int) time.Duration {
	d := min(10*time.Millisecond<<min(failures, 10), time.Second)
	return d/2 + rand.N(d/2)
}

// Sleep waits for Delay(failures), and reports whether ctx lasted.
func Sleep(ctx context.Context, failures int) bool {
	timer := time.NewTimer(Delay(failures))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Bound gives ctx a deadline of d if it has none.
func Bound(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}

// Do calls try until it succeeds, fails for good, or ctx ends.
func Do(ctx context.Context, try func() error) error {
	var last error
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || Final(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !Sleep(ctx, failures) {
			return Because(context.Cause(ctx), last)
		}
	}
}

// Because adds to the reason for giving up the failure that was being retried.
func Because(gaveUp, last error) error {
	switch {
	case last == nil:
		return gaveUp
	case errors.Is(last, gaveUp):
		return last
	}
	return fmt.Errorf("%w; last failure: %w", gaveUp, last)
}
