package core

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// Priority is how urgent a message is.
type Priority uint8

const (
	// Normal messages wait their turn.
	Normal Priority = iota
	// High messages overtake the backlog. They must have no key, and go to a
	// queue that was declared with [Queue.WithPriorities].
	High
)

// Message is what is published and handled. Its strings may hold any bytes.
type Message struct {
	// ID identifies the message. If it is empty, the published copy gets a fresh one.
	ID string
	// Key puts the message in order with the others that have it.
	Key string
	// Subject is a dotted label, such as "eu.order.paid", for [Subjects] to select by.
	Subject string
	// Headers are never nil on delivery. Names that start with "ferry-" are reserved.
	Headers map[string]string
	Body    []byte

	CorrelationID, ReplyTo string

	// Time travels to the millisecond. If it is zero, it becomes the time of publishing.
	Time time.Time
	// DeliverAt holds the message back, for up to a year.
	DeliverAt time.Time
	// ExpiresAt is when the message is no longer worth handling.
	ExpiresAt time.Time
	Priority  Priority

	// Attempt is set on delivery, and counts from 1.
	Attempt int
}

// Clone returns a copy that shares nothing with m.
func (m *Message) Clone() *Message {
	clone := *m
	clone.Headers, clone.Body = maps.Clone(m.Headers), bytes.Clone(m.Body)
	return &clone
}

// fill makes m a handler's own copy of a record.
func (m *Message) fill(r *driver.Record, failures int32) {
	m.ID, m.Key, m.Subject, m.CorrelationID, m.ReplyTo = r.ID, r.Key, r.Subject, r.CorrelationID, r.ReplyTo
	m.Headers = make(map[string]string, len(r.Headers))
	for _, h := range r.Headers {
		m.Headers[h.Name] = h.Value
	}
	body := make([]byte, len(r.Body))
	copy(body, r.Body)
	m.Body, m.Time, m.Attempt = body, time.UnixMilli(r.Time), int(failures)+1
	if r.DeliverAt != 0 {
		m.DeliverAt = time.UnixMilli(r.DeliverAt)
	}
	if r.ExpiresAt != 0 {
		m.ExpiresAt = time.UnixMilli(r.ExpiresAt)
	}
	if r.High {
		m.Priority = High
	}
}

func messageOf(r *driver.Record, failures int32) *Message {
	m := new(Message)
	m.fill(r, failures)
	return m
}

type correlationKey struct{}

// WithCorrelationID returns a context under which published messages that have
// no correlation ID get this one.
func WithCorrelationID(ctx context.Context, id string) context.Context {
	return &correlated{ctx, id}
}

// correlated costs one allocation where context.WithValue would cost two.
type correlated struct {
	context.Context
	id string
}

func (c *correlated) Value(key any) any {
	if key == (correlationKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// CorrelationIDFrom returns the ID given to [WithCorrelationID], or "".
func CorrelationIDFrom(ctx context.Context) string {
	if c, ok := ctx.Value(correlationKey{}).(*correlated); ok {
		return c.id
	}
	return ""
}
