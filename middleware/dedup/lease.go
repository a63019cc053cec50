package dedup

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// lease is a claim whose handler is running, and that handler's context. It
// derives a cancellable context only when one is needed, as that takes several
// allocations and a lock that a subscription's handlers share.
type lease struct {
	context.Context
	claim   Claim
	derived atomic.Pointer[cancellable]

	// The renewer owns these.
	confirmed time.Duration
	index     int
}

type cancellable struct {
	context.Context
	cancel context.CancelCauseFunc
}

// finished stands for a derived context that nobody asked for in time.
var finished = new(cancellable)

func (l *lease) derive() *cancellable {
	for {
		current := l.derived.Load()
		if current != nil && current != finished {
			return current
		}
		ctx, cancel := context.WithCancelCause(l.Context)
		if current == finished {
			cancel(nil)
		}
		if !l.derived.CompareAndSwap(current, &cancellable{ctx, cancel}) {
			cancel(nil)
		}
	}
}

func (l *lease) current() context.Context {
	if l.derived.Load() == nil {
		return l.Context
	}
	return l.derive()
}

func (l *lease) Done() <-chan struct{} { return l.derive().Done() }
func (l *lease) Err() error            { return l.current().Err() }
func (l *lease) Value(key any) any     { return l.current().Value(key) }

func (l *lease) lose() { l.derive().cancel(ErrLeaseLost) }

// finish ends the context, and reports whether losing the lease had done so.
func (l *lease) finish() (lost bool) {
	if l.derived.CompareAndSwap(nil, finished) {
		return false
	}
	derived := l.derive()
	derived.cancel(nil)
	return errors.Is(context.Cause(derived), ErrLeaseLost)
}
