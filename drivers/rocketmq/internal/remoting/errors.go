package remoting

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// The response codes that callers tell apart.
const (
	codeSuccess      = 0
	codeSystemError  = 1
	codeBusy         = 2
	codeUnsupported  = 3
	codeIllegal      = 13
	codeUnavailable  = 14
	codeNoPermission = 16
	codeNoTopic      = 17
	codeNothingNew   = 19
	codePullAgain    = 20
	codeOffsetMoved  = 21
	codeNoOffset     = 22
	codeNoGroup      = 26
	codeBadParameter = 29
)

// The broker stored the message in memory, but not at its durable setting.
var unconfirmed = map[int]string{10: "FLUSH_DISK_TIMEOUT", 11: "SLAVE_NOT_AVAILABLE", 12: "FLUSH_SLAVE_TIMEOUT"}

// Errors that an answer of the server may match, besides [driver.ErrRefused]
// and [driver.ErrNotSent].
var (
	ErrNoTopic  = errors.New("no such topic")
	ErrNoGroup  = errors.New("no such subscription group")
	ErrTooLarge = errors.New("too large for the broker")
)

// serverError is any answer other than success.
type serverError struct {
	address string
	code    int
	remark  string
}

func (e *serverError) Error() string {
	remark, _, _ := strings.Cut(e.remark, "\n")
	if name, ok := unconfirmed[e.code]; ok {
		remark = name
	}
	return fmt.Sprintf("rocketmq: %s answered %.300q (code %d)", e.address, remark, e.code)
}

func (e *serverError) Is(target error) bool {
	switch target {
	case ErrNoTopic:
		return e.code == codeNoTopic
	case ErrNoGroup:
		return e.code == codeNoGroup
	case ErrTooLarge:
		return e.code == codeIllegal || e.says("size exceeded")
	case driver.ErrRefused:
		return e.Is(ErrTooLarge) || e.says("timer message is not enabled") ||
			slices.Contains([]int{codeUnsupported, codeNoPermission, codeBadParameter}, e.code)
	case driver.ErrNotSent:
		return slices.Contains([]int{codeBusy, codeUnavailable, codeNoTopic}, e.code)
	}
	return false
}

// says recognizes the failures that have no code of their own.
func (e *serverError) says(text string) bool {
	return e.code == codeSystemError && strings.Contains(e.remark, text)
}

func answerOf(err error) *serverError {
	if e, ok := errors.AsType[*serverError](err); ok {
		return e
	}
	return &serverError{}
}

// isTLSRefusal reports whether one side does not accept the other's certificate.
func isTLSRefusal(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate")
}
