package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitInUse       = 4
	exitTimeout     = 5
	exitNegative    = 6
	exitInterrupted = 130
	exitClosedPipe  = 141
)

const exitCodes = `  0    done
  1    failed, or the question was declined
  2    bad arguments, settings or input, or the backend cannot do that
  3    not found
  4    in use, or the group has another filter
  5    timed out
  6    the answer is no: a server's error, a failed rule, or lost messages
  130  interrupted before the work was done
  141  the output was closed`

// codedError is an error that picks its exit code.
type codedError struct {
	code int
	error
}

func (e codedError) Unwrap() error { return e.error }

// usagef returns an error that is the user's to mend.
func usagef(format string, args ...any) error {
	return codedError{exitUsage, fmt.Errorf(format, args...)}
}

func exitCodeOf(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	switch {
	case errors.Is(err, core.ErrNotFound):
		return exitNotFound
	case errors.Is(err, core.ErrInUse), errors.Is(err, core.ErrFilterConflict):
		return exitInUse
	case errors.Is(err, core.ErrInvalid), errors.Is(err, core.ErrTooLarge), errors.Is(err, errors.ErrUnsupported):
		return exitUsage
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimeout
	}
	return exitFailed
}

// output marks the failure of a write to standard output. A broker's socket can
// break in the same way, and that must not pass in silence.
func output(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return codedError{exitClosedPipe, err}
	}
	return err
}

// describe returns an error's text, fit for a terminal. A URL that was put in the
// wrong place is quoted by the error about it, and may hold a secret.
func describe(err error, args []string) string {
	text := err.Error()
	for _, arg := range args {
		if _, rest, isURL := strings.Cut(arg, "://"); isURL && strings.ContainsAny(rest, "@?") {
			quoted := strconv.Quote(rest)
			text = strings.NewReplacer(rest, "...", quoted[1:len(quoted)-1], "...").Replace(text)
		}
	}
	// "ferry: " is the library's prefix, except where it names the backend.
	text = strings.NewReplacer("open ferry: ", "open ferry: ", "ferry: ", "", "context canceled", "interrupted", "\t", "  ").Replace(text)
	return strings.ReplaceAll(screen.EscapeLines(text), "\n", "\n  ")
}
