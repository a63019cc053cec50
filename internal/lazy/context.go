// Package lazy has a context for work that is usually over before anyone waits
// on it. The standard ones cost several allocations, a timer, and a lock that
// all the handlers of a subscription share.
package lazy

import (
	"context"
	"sync/atomic"
	"time"
)

// Context behaves as one from [context.WithDeadlineCause], but derives that only
// when Done is called or it ends. Its owner must call End, and not copy it.
type Context struct {
	Parent context.Context
	// Until is the deadline, if it is not zero, and Cause the cause of passing it.
	Until time.Time
	Cause error

	derived atomic.Pointer[derived]
}

type derived struct {
	context.Context
	cancel context.CancelCauseFunc
}

// ended stands for a derived context that nobody asked for in time.
var ended = new(derived)

func (c *Context) derive() *derived {
	for {
		current := c.derived.Load()
		if current != nil && current != ended {
			return current
		}
		d := c.newDerived()
		if current == ended {
			d.cancel(nil)
		}
		if !c.derived.CompareAndSwap(current, d) {
			d.cancel(nil)
		}
	}
}

func (c *Context) newDerived() *derived {
	ctx, cancel := context.WithCancelCause(c.Parent)
	if c.Until.IsZero() {
		return &derived{ctx, cancel}
	}
	ctx, stop := context.WithDeadlineCause(ctx, c.Until, c.Cause)
	return &derived{ctx, func(cause error) { cancel(cause); stop() }}
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	if deadline, ok := c.Parent.Deadline(); c.Until.IsZero() || ok && deadline.Before(c.Until) {
		return deadline, ok
	}
	return c.Until, true
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.derive().Done() }

// Err implements [context.Context].
func (c *Context) Err() error {
	if c.derived.Load() == nil && c.Parent.Err() == nil && (c.Until.IsZero() || time.Until(c.Until) > 0) {
		return nil
	}
	return c.derive().Err()
}

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if c.derived.Load() == nil {
		return c.Parent.Value(key)
	}
	return c.derive().Value(key)
}

// Cancel ends the context with a cause.
func (c *Context) Cancel(cause error) { c.derive().cancel(cause) }

// End is Cancel with no cause, and costs nothing if nobody has waited.
func (c *Context) End() {
	if !c.derived.CompareAndSwap(nil, ended) {
		c.Cancel(nil)
	}
}
