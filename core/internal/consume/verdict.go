package consume

import (
	"errors"
	"time"
)

// Verdict is a handler's error that picks an outcome other than the usual retry.
type Verdict struct {
	Err error
	// Permanent dead-letters the message. Postponed spends no attempt.
	Permanent, Postponed bool
	// Wait replaces the backoff, unless the verdict is permanent.
	Wait time.Duration
}

func (v *Verdict) Error() string { return v.Err.Error() }
func (v *Verdict) Unwrap() error { return v.Err }

// VerdictOf returns the outermost verdict in err, or nil.
func VerdictOf(err error) *Verdict {
	v, _ := errors.AsType[*Verdict](err)
	return v
}
