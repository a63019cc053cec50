package core

import (
	"bytes"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/outbound"
)

// freeze checks a message and returns a copy of it that never changes.
func (b *Bus) freeze(to driver.Destination, m *Message, now time.Time, correlationID string) (*driver.Record, error) {
	if err := b.checkFields(to, m, now); err != nil {
		return nil, err
	}
	r := newRecord(len(m.Headers), m.Body)
	for name, value := range m.Headers {
		r.Headers = append(r.Headers, driver.Header{Name: name, Value: value})
	}
	if err := checkHeaders(r.Headers); err != nil {
		return nil, err
	}

	r.ID, r.Key, r.Subject, r.CorrelationID, r.ReplyTo = m.ID, m.Key, m.Subject, m.CorrelationID, m.ReplyTo
	if r.ID == "" {
		r.ID = NewID()
	}
	if r.CorrelationID == "" {
		if r.CorrelationID = correlationID; len(correlationID) > MaxFieldSize {
			return nil, tooLarge("the size of the context's correlation ID", len(correlationID), MaxFieldSize)
		}
	}
	if !m.Time.IsZero() {
		now = m.Time
	}
	r.Time, r.High = now.UnixMilli(), m.Priority == High
	if !m.DeliverAt.IsZero() {
		r.DeliverAt, r.Due = m.DeliverAt.UnixMilli(), outbound.CeilMilli(m.DeliverAt)
	}
	if !m.ExpiresAt.IsZero() {
		// 0 would mean never.
		r.ExpiresAt = max(m.ExpiresAt.UnixMilli(), 1)
	}
	return r, nil
}

// These hold a typical message in one allocation, of 512 or 640 bytes.
type (
	bareRecord struct {
		driver.Record
		body [320]byte
	}
	smallRecord struct {
		driver.Record
		headers [4]driver.Header
		body    [320]byte
	}
)

// newRecord returns a record with a copy of body, and room for the headers.
func newRecord(headers int, body []byte) *driver.Record {
	switch {
	case headers > len(smallRecord{}.headers) || len(body) > len(smallRecord{}.body):
		return &driver.Record{Headers: make([]driver.Header, 0, headers), Body: bytes.Clone(body)}
	case headers == 0:
		r := new(bareRecord)
		r.Body = r.body[:copy(r.body[:], body):len(body)]
		return &r.Record
	default:
		r := new(smallRecord)
		r.Headers, r.Body = r.headers[:0:headers], r.body[:copy(r.body[:], body):len(body)]
		return &r.Record
	}
}
