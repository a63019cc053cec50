package server

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/ferry/ferry/core"
)

// maxList bounds the messages or receipts of one HTTP request.
const maxList = 1000

// shortList stops decoding at maxList, since an element takes far more memory than text.
type shortList[T any] []T

func (l *shortList[T]) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return errors.New("messages and receipts are given as a list")
	}
	for decoder.More() {
		if len(*l) == maxList {
			return fmt.Errorf("%w: a list has at most %d items", core.ErrTooLarge, maxList)
		}
		var item T
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		*l = append(*l, item)
	}
	return nil
}

// text is a JSON string, or any other JSON value as it was written.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = text(data)
	return nil
}

type duration time.Duration

func (d *duration) UnmarshalText(data []byte) error {
	parsed, err := time.ParseDuration(string(data))
	if err != nil || parsed <= 0 {
		return errors.New(`a duration is positive, and written like "30s"`)
	}
	*d = duration(parsed)
	return nil
}

// timestamp is RFC 3339. Unlike [time.Time], it can write any year that a message may hold.
type timestamp struct{ time.Time }

func (t timestamp) MarshalJSON() ([]byte, error) {
	return json.Marshal(t.UTC().Format(time.RFC3339Nano))
}

// message is the JSON form of a message.
type message struct {
	ID            string          `json:"id"`
	Key           string          `json:"key,omitempty"`
	Subject       string          `json:"subject,omitempty"`
	CorrelationID string          `json:"correlation_id,omitempty"`
	ReplyTo       string          `json:"reply_to,omitempty"`
	Headers       map[string]text `json:"headers,omitempty"`
	// FieldsBase64 says that all of the above, header names included, is in base64.
	FieldsBase64 bool      `json:"fields_base64,omitempty"`
	Body         *text     `json:"body,omitempty"`
	BodyBase64   []byte    `json:"body_base64,omitempty"`
	Time         timestamp `json:"time,omitzero"`
	DeliverAt    timestamp `json:"deliver_at,omitzero"`
	ExpiresAt    timestamp `json:"expires_at,omitzero"`
	Priority     string    `json:"priority,omitempty"`
}

// recode replaces the fields and headers.
func (m *message) recode(f func(string) string) {
	for _, field := range []*string{&m.ID, &m.Key, &m.Subject, &m.CorrelationID, &m.ReplyTo} {
		*field = f(*field)
	}
	headers := make(map[string]text, len(m.Headers))
	for name, value := range m.Headers {
		headers[f(name)] = text(f(string(value)))
	}
	m.Headers = headers
}

// parse also returns the ID as the client wrote it, or the one that it was given.
func (m message) parse() (parsed *core.Message, id string, err error) {
	id = m.ID
	if m.FieldsBase64 {
		m.recode(func(s string) string {
			decoded, decodeErr := base64.StdEncoding.DecodeString(s)
			err = cmp.Or(err, decodeErr)
			return string(decoded)
		})
	}
	if m.ID == "" {
		m.ID = core.NewID()
		id = m.ID
	}
	parsed = &core.Message{
		ID: m.ID, Key: m.Key, Subject: m.Subject, CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Headers: map[string]string{},
		Body: m.BodyBase64, Time: m.Time.Time, DeliverAt: m.DeliverAt.Time, ExpiresAt: m.ExpiresAt.Time,
	}
	for name, value := range m.Headers {
		parsed.Headers[name] = string(value)
	}
	if m.Body != nil {
		parsed.Body = []byte(*m.Body)
	}
	switch {
	case m.Body != nil && m.BodyBase64 != nil:
		err = errors.New("it has both body and body_base64")
	case m.Priority == "high":
		parsed.Priority = core.High
	case m.Priority != "" && m.Priority != "normal":
		err = errors.New(`a priority is "normal" or "high"`)
	}
	return parsed, id, err
}

func formatMessage(from *core.Message) message {
	m := message{
		ID: from.ID, Key: from.Key, Subject: from.Subject, CorrelationID: from.CorrelationID, ReplyTo: from.ReplyTo, Headers: map[string]text{},
		Time: timestamp{from.Time}, DeliverAt: timestamp{from.DeliverAt}, ExpiresAt: timestamp{from.ExpiresAt},
	}
	for name, value := range from.Headers {
		m.Headers[name] = text(value)
	}
	m.recode(func(s string) string {
		m.FieldsBase64 = m.FieldsBase64 || !utf8.ValidString(s)
		return s
	})
	if m.FieldsBase64 {
		m.recode(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) })
	}
	if utf8.Valid(from.Body) {
		m.Body = new(text(from.Body))
	} else {
		m.BodyBase64 = from.Body
	}
	if from.Priority == core.High {
		m.Priority = "high"
	}
	return m
}
