package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/consume"
	"github.com/ferry/ferry/core/internal/topology"
)

// The limits on a message, which are the same on every backend.
const (
	// MaxFieldSize bounds an ID, key, subject, correlation ID, reply address or header name.
	MaxFieldSize = 255
	// MaxHeaders bounds the number of headers.
	MaxHeaders = 128
	// MaxHeadersSize bounds their names and values together.
	MaxHeadersSize = 16 << 10
	// DefaultMaxBody bounds a body unless the URL option max_body says otherwise.
	DefaultMaxBody = driver.DefaultMaxBody
	// MaxDelay bounds how far ahead DeliverAt may lie.
	MaxDelay = topology.MaxDelay
)

// visibleHeaders are the reserved headers that handlers see, and may so publish
// again. They are outside the limits, so that any dead letter can be.
var visibleHeaders = []string{
	consume.HeaderDeadOrigin, consume.HeaderDeadAttempts, consume.HeaderDeadReason,
	"ferry-rpc-code", "ferry-rpc-correlation-id",
}

const maxVisibleHeader = 1 << 10

// Validate returns the error that Publish would, for all that can be checked
// without the broker.
func (b *Bus) Validate(to Destination, msgs ...*Message) error {
	dest, err := resolve(to)
	if err != nil {
		return err
	}
	for i, m := range msgs {
		if _, err := b.freeze(dest.Destination, m, time.Now(), ""); err != nil {
			return whichMessage(i, len(msgs), err)
		}
	}
	return nil
}

func whichMessage(index, count int, err error) error {
	if count == 1 {
		return err
	}
	return fmt.Errorf("%w (message %d of %d)", err, index+1, count)
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s is %d, and the limit is %d", ErrTooLarge, what, size, limit)
}

func (b *Bus) checkFields(to driver.Destination, m *Message, now time.Time) error {
	switch {
	case m == nil:
		return invalid("the message is nil")
	case len(m.Body) > b.maxBody:
		return fmt.Errorf("%w; the URL option max_body raises it", tooLarge("the size of the body", len(m.Body), b.maxBody))
	case len(m.Headers) > MaxHeaders+len(visibleHeaders):
		return tooLarge("the number of headers", len(m.Headers), MaxHeaders)
	case len(m.ID) > MaxFieldSize:
		return tooLarge("the size of the ID", len(m.ID), MaxFieldSize)
	case len(m.Key) > MaxFieldSize:
		return tooLarge("the size of the key", len(m.Key), MaxFieldSize)
	case len(m.Subject) > MaxFieldSize:
		return tooLarge("the size of the subject", len(m.Subject), MaxFieldSize)
	case len(m.CorrelationID) > MaxFieldSize:
		return tooLarge("the size of the correlation ID", len(m.CorrelationID), MaxFieldSize)
	case len(m.ReplyTo) > MaxFieldSize:
		return tooLarge("the size of the reply address", len(m.ReplyTo), MaxFieldSize)
	case m.Priority > High:
		return invalid("priority %d is neither Normal nor High", m.Priority)
	case m.Priority == High && m.Key != "":
		return invalid("a message with a key keeps its order, so it cannot be High")
	case m.Priority == High && to.Kind != driver.Queue:
		return errNoPriorities
	case m.DeliverAt.IsZero():
	case m.DeliverAt.Sub(now) > MaxDelay:
		return invalid("DeliverAt is more than a year ahead")
	case to.Kind == driver.Reply:
		return invalid("a reply cannot have DeliverAt")
	}
	return nil
}

func checkHeaders(headers []driver.Header) error {
	count, size := 0, 0
	for _, h := range headers {
		switch {
		case len(h.Name) > MaxFieldSize:
			return tooLarge("the size of a header's name", len(h.Name), MaxFieldSize)
		case !strings.HasPrefix(h.Name, driver.HeaderPrefix):
			count++
			size += len(h.Name) + len(h.Value)
		case !slices.Contains(visibleHeaders, h.Name):
			return invalid("header %q starts with the reserved %q", h.Name, driver.HeaderPrefix)
		case len(h.Value) > maxVisibleHeader:
			return tooLarge("the size of header "+h.Name, len(h.Value), maxVisibleHeader)
		}
	}
	switch {
	case count > MaxHeaders:
		return tooLarge("the number of headers", count, MaxHeaders)
	case size > MaxHeadersSize:
		return tooLarge("the size of the headers", size, MaxHeadersSize)
	}
	return nil
}
