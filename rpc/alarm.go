package rpc

import (
	"context"
	"time"
)

// alarm wakes a caller. It is reused, where a context with a deadline would have
// to be made for each call.
type alarm struct {
	rung  chan struct{}
	timer *time.Timer
}

func newAlarm() *alarm {
	a := &alarm{rung: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	a.timer.Stop()
	return a
}

func (a *alarm) ring() {
	select {
	case a.rung <- struct{}{}:
	default:
	}
}

// wait returns nil once the alarm has rung. A zero deadline is none.
func (a *alarm) wait(ctx context.Context, deadline time.Time) error {
	if !deadline.IsZero() {
		a.timer.Reset(time.Until(deadline))
		defer a.timer.Stop()
	}
	select {
	case <-a.rung:
		return nil
	case <-a.timer.C:
		return context.DeadlineExceeded
	case <-ctx.Done():
		return ctx.Err()
	}
}

// silence readies the alarm for another call.
func (a *alarm) silence() {
	select {
	case <-a.rung:
	default:
	}
}
