package driver

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrInvalid marks a bad URL, name, option or message.
	ErrInvalid = errors.New("ferry: invalid")
	// ErrRefused marks an answer that asking again will not change, such as a
	// missing permission. A refused record was not stored.
	ErrRefused = errors.New("ferry: refused by the broker")
	// ErrNotSent marks a passing failure that surely stored nothing, such as a
	// failed dial, or a destination that has to be declared again.
	ErrNotSent = errors.New("ferry: not sent")
	// ErrNotFound is matched by a [*MissingError].
	ErrNotFound = errors.New("ferry: not found")
	// ErrInUse means that a source must have no members for this, but has.
	ErrInUse = errors.New("ferry: in use")
)

// Refused marks err with [ErrRefused].
func Refused(err error) error { return fmt.Errorf("%w: %w", ErrRefused, err) }

// NotSent marks err with [ErrNotSent].
func NotSent(err error) error { return fmt.Errorf("%w: %w", ErrNotSent, err) }

// SendErrors has one entry for each record of a Send, nil where it was stored.
type SendErrors []error

func (e SendErrors) Error() string {
	for i, err := range e {
		if err != nil {
			return fmt.Sprintf("record %d of %d: %v", i+1, len(e), err)
		}
	}
	return "all records stored"
}

// MissingError lists what the broker lacks and Ferry may not create.
type MissingError struct {
	Objects []Object
}

func (e *MissingError) Error() string {
	names := make([]string, len(e.Objects))
	for i, o := range e.Objects {
		names[i] = fmt.Sprintf("%s %q", o.Kind, o.Name)
		if o.Settings != "" {
			names[i] += " (" + o.Settings + ")"
		}
	}
	return "ferry: missing on the broker: " + strings.Join(names, ", ")
}

// Is matches [ErrNotFound].
func (e *MissingError) Is(target error) bool { return target == ErrNotFound }
