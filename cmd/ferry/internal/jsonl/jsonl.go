// Package jsonl writes a message as a line of JSON, and reads it back byte for
// byte. A field that is not UTF-8 goes in base64, under its name plus "_base64".
package jsonl

import (
	"encoding/base64"
	"maps"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

// line has a Body of *string when it is written, and of any JSON when it is read.
type line[Body any] struct {
	ID                  string            `json:"id,omitempty"`
	IDBase64            []byte            `json:"id_base64,omitempty"`
	Key                 string            `json:"key,omitempty"`
	KeyBase64           []byte            `json:"key_base64,omitempty"`
	Subject             string            `json:"subject,omitempty"`
	SubjectBase64       []byte            `json:"subject_base64,omitempty"`
	CorrelationID       string            `json:"correlation_id,omitempty"`
	CorrelationIDBase64 []byte            `json:"correlation_id_base64,omitempty"`
	ReplyTo             string            `json:"reply_to,omitempty"`
	ReplyToBase64       []byte            `json:"reply_to_base64,omitempty"`
	Time                string            `json:"time,omitempty"`
	DeliverAt           string            `json:"deliver_at,omitempty"`
	ExpiresAt           string            `json:"expires_at,omitempty"`
	Priority            string            `json:"priority,omitempty"`
	Attempt             int               `json:"attempt,omitempty"`
	Headers             map[string]string `json:"headers,omitempty"`
	// HeadersBase64 has both its names and its values encoded.
	HeadersBase64 map[string][]byte `json:"headers_base64,omitempty"`
	Body          Body              `json:"body,omitempty"`
	BodyBase64    []byte            `json:"body_base64,omitempty"`
}

// Append appends m as one line that is safe to show on a terminal.
func Append(out []byte, m *core.Message) ([]byte, error) {
	l := line[*string]{
		Time: formatTime(m.Time), DeliverAt: formatTime(m.DeliverAt), ExpiresAt: formatTime(m.ExpiresAt),
		Attempt: m.Attempt,
	}
	l.ID, l.IDBase64 = split(m.ID)
	l.Key, l.KeyBase64 = split(m.Key)
	l.Subject, l.SubjectBase64 = split(m.Subject)
	l.CorrelationID, l.CorrelationIDBase64 = split(m.CorrelationID)
	l.ReplyTo, l.ReplyToBase64 = split(m.ReplyTo)
	l.Headers, l.HeadersBase64 = splitHeaders(m.Headers)
	if m.Priority == core.High {
		l.Priority = "high"
	}
	if utf8.Valid(m.Body) {
		l.Body = new(string(m.Body))
	} else {
		l.BodyBase64 = m.Body
	}
	start := len(out)
	out, err := json.Append(out, &l, json.SortMapKeys)
	return append(screen.EscapeJSON(out, start), '\n'), err
}

func split(s string) (text string, binary []byte) {
	if utf8.ValidString(s) {
		return s, nil
	}
	return "", []byte(s)
}

func splitHeaders(headers map[string]string) (text map[string]string, binary map[string][]byte) {
	text = headers
	for name, value := range headers {
		if utf8.ValidString(name) && utf8.ValidString(value) {
			continue
		}
		if binary == nil {
			text, binary = maps.Clone(headers), map[string][]byte{}
		}
		delete(text, name)
		binary[base64.StdEncoding.EncodeToString([]byte(name))] = []byte(value)
	}
	return text, binary
}

// millisPrefix marks a time whose year RFC 3339 cannot write.
const millisPrefix = "unix-ms:"

func formatTime(t time.Time) string {
	switch year := t.UTC().Year(); {
	case t.IsZero():
		return ""
	case year < 0 || year > 9999:
		return millisPrefix + strconv.FormatInt(t.UnixMilli(), 10)
	}
	// The time package is much quicker with RFC 3339 than with a layout that has milliseconds.
	var room [32]byte
	text, ms := t.UTC().AppendFormat(room[:0], time.RFC3339), t.Nanosecond()/1e6
	return string(append(text[:len(text)-1], '.', '0'+byte(ms/100), '0'+byte(ms/10%10), '0'+byte(ms%10), 'Z'))
}
