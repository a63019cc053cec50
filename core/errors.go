package core

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/outbound"
	"github.com/ferry/ferry/core/internal/topology"
)

// Errors to test for with [errors.Is].
var (
	// ErrClosed is returned by calls on what was closed.
	ErrClosed = outbound.ErrClosed
	// ErrInvalid marks a bad URL, name, option or message.
	ErrInvalid = driver.ErrInvalid
	// ErrTooLarge marks a message that is over a limit.
	ErrTooLarge = errors.New("ferry: too large")
	// ErrRefused marks a broker's final no, such as a missing permission.
	ErrRefused = driver.ErrRefused
	// ErrNotFound marks what does not exist and may not be created.
	ErrNotFound = driver.ErrNotFound
	// ErrInUse means that a source must have no consumers for this, but has.
	ErrInUse = driver.ErrInUse
	// ErrFilterConflict means that a group has another filter. See [ReplaceFilter].
	ErrFilterConflict = topology.ErrFilterConflict
)

// MissingError lists what a broker lacks and Ferry may not create.
type MissingError = driver.MissingError

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
