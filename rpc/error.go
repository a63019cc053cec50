package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/core"
)

const (
	// headerCode marks a reply as an error, whose text is the body.
	headerCode = "ferry-rpc-code"
	// headerCorrelationID carries the caller's own correlation ID, as the field of
	// that name is taken by the call's.
	headerCorrelationID = "ferry-rpc-correlation-id"

	maxErrorText = 1 << 10
)

// Code says what kind of failure an [Error] is. A service may define its own, of
// up to 255 bytes.
type Code string

// The codes that Ferry itself sends.
const (
	// CodeUnknown is a handler's error that had no code.
	CodeUnknown Code = "unknown"
	// CodeInternal is a panic, or a reply that could not be encoded or sent.
	CodeInternal Code = "internal"
	// CodeInvalidArgument is a request that could not be decoded.
	CodeInvalidArgument Code = "invalid_argument"
	// CodeDeadlineExceeded matches [context.DeadlineExceeded].
	CodeDeadlineExceeded Code = "deadline_exceeded"
	// CodeTooLarge is a reply over the limits. It matches [core.ErrTooLarge].
	CodeTooLarge Code = "too_large"
)

// Error is a failure that a server reported. A handler returns one, wrapped or
// not, to choose the code and text that its caller sees.
type Error struct {
	Code    Code
	Message string
}

// Errorf returns an [*Error] with a formatted message.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the [*Error] in err, or "" if there is none.
func CodeOf(err error) Code {
	if coded, ok := errors.AsType[*Error](err); ok && coded != nil {
		return coded.Code
	}
	return ""
}

func (e *Error) Error() string { return "rpc: " + string(e.Code) + ": " + e.Message }

// Is matches the errors that [CodeDeadlineExceeded] and [CodeTooLarge] stand for.
func (e *Error) Is(target error) bool {
	return e.Code == CodeDeadlineExceeded && target == context.DeadlineExceeded ||
		e.Code == CodeTooLarge && target == core.ErrTooLarge
}

func errorReply(err error) *core.Message {
	var code Code
	var text string
	switch coded, ok := errors.AsType[*Error](err); {
	case ok && coded == nil:
		code, text = CodeInternal, "the handler returned a nil *rpc.Error as its error"
	case ok:
		code, text = cmp.Or(coded.Code, CodeUnknown), coded.Message
	case errors.Is(err, context.DeadlineExceeded):
		code, text = CodeDeadlineExceeded, err.Error()
	default:
		code, text = CodeUnknown, err.Error()
	}
	return &core.Message{
		Headers: map[string]string{headerCode: shorten(string(code), core.MaxFieldSize)},
		Body:    []byte(shorten(text, maxErrorText)),
	}
}

func shorten(s string, size int) string {
	if len(s) <= size {
		return s
	}
	return strings.ToValidUTF8(s[:size], "")
}
