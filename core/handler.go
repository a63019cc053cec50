package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/ferry/ferry/core/internal/consume"
)

// Handler handles a message, which it owns. Nil acks it. An error or a panic
// means another attempt after a backoff, unless the error comes from
// [Permanent], [RetryAfter] or [Postpone]. ctx ends when the message may have
// gone to another member, or at a shutdown's deadline.
type Handler func(ctx context.Context, m *Message) error

// Middleware wraps a handler.
type Middleware func(Handler) Handler

var (
	errFailed    = errors.New("ferry: the handler failed")
	errPostponed = errors.New("ferry: postponed")
)

// Permanent marks an error that another attempt would not mend, so that the
// message is dead-lettered at once. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &consume.Verdict{Err: err, Permanent: true}
}

// RetryAfter spends an attempt, and waits for d in place of the backoff.
func RetryAfter(d time.Duration, err error) error {
	return &consume.Verdict{Err: cmp.Or(err, errFailed), Wait: d}
}

// Postpone has the message delivered again after d, and spends no attempt.
func Postpone(d time.Duration) error {
	return &consume.Verdict{Err: errPostponed, Wait: d, Postponed: true}
}

// Retryable reports whether err is a failure that picks no outcome of its own.
func Retryable(err error) bool { return err != nil && consume.VerdictOf(err) == nil }

// IsPermanent reports whether err dead-letters its message at once.
func IsPermanent(err error) bool {
	v := consume.VerdictOf(err)
	return v != nil && v.Permanent
}

// IsPostponed reports whether err spends no attempt.
func IsPostponed(err error) bool {
	v := consume.VerdictOf(err)
	return v != nil && v.Postponed
}

// PanicError is a handler's panic.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// LogValue adds the stack to a log.
func (e *PanicError) LogValue() slog.Value {
	return slog.StringValue(e.Error() + "\n" + string(e.Stack))
}

// Recover turns a panic into a [*PanicError]. A [Router] does so outside all of
// its middleware; this is for middleware that has to see the error.
func Recover(h Handler) Handler {
	return func(ctx context.Context, m *Message) (err error) {
		defer recoverInto(&err)
		return h(ctx, m)
	}
}

func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: value, Stack: debug.Stack()}
	}
}
