package jsonl

import (
	"bytes"
	"encoding/base64"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/internal/jsoncheck"
)

const shape = `a line looks like {"key":"k","headers":{"h":"v"},"body":"text"}; --lines sends each line as a body`

// Parse reads one line. A "body" that is not a string is taken as its JSON text.
func Parse(text []byte) (*core.Message, error) {
	l, err := decode(text)
	if err != nil {
		return nil, err
	}
	var f fields
	m := &core.Message{
		ID:            f.text("id", l.ID, l.IDBase64),
		Key:           f.text("key", l.Key, l.KeyBase64),
		Subject:       f.text("subject", l.Subject, l.SubjectBase64),
		CorrelationID: f.text("correlation_id", l.CorrelationID, l.CorrelationIDBase64),
		ReplyTo:       f.text("reply_to", l.ReplyTo, l.ReplyToBase64),
		Time:          f.time("time", l.Time),
		DeliverAt:     f.time("deliver_at", l.DeliverAt),
		ExpiresAt:     f.time("expires_at", l.ExpiresAt),
		Priority:      f.priority(l.Priority),
		Headers:       f.headers(l.Headers, l.HeadersBase64),
		Body:          f.body(l.Body, l.BodyBase64),
	}
	return m, f.err
}

// maxDepth is the nesting that encoding/json takes.
const maxDepth = 10_000

// decode returns a line whose body shares text.
func decode(text []byte) (*line[json.RawMessage], error) {
	if err := jsoncheck.Unicode(text); err != nil {
		return nil, err
	}
	// The fast parser has no limit of its own, and would run out of stack.
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxDepth && !stdjson.Valid(text) {
		return nil, fmt.Errorf("it is not one JSON value, or is nested more than %d deep; %s", maxDepth, shape)
	}
	var l line[json.RawMessage]
	rest, err := json.Parse(text, &l, json.DisallowUnknownFields|json.DontCopyRawMessage)
	switch mismatch, mismatched := errors.AsType[*json.UnmarshalTypeError](err); {
	case mismatched && mismatch.Field == "":
		return nil, fmt.Errorf("it is not a JSON object; %s", shape)
	case mismatched:
		return nil, fmt.Errorf("%.100q cannot hold %.60s; %s", mismatch.Field, mismatch.Value, shape)
	case err != nil:
		return nil, fmt.Errorf("%.200s; %s", strings.TrimPrefix(err.Error(), "json: "), shape)
	case len(rest) > 0:
		return nil, errors.New("there is more after its JSON object; write one message a line")
	}
	return &l, nil
}

// ParseTime reads RFC 3339, with a T or a space after the date.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return t, fmt.Errorf("%.60q; write a date, a time and a zone, as in 2026-01-31T09:30:00Z or 2026-01-31T10:30:00+01:00", text)
	}
	return t, nil
}

// fields converts a line's fields, and keeps the first error.
type fields struct{ err error }

func (f *fields) fail(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

func (f *fields) text(name, text string, binary []byte) string {
	if binary == nil {
		return text
	}
	if text != "" {
		f.fail(`it has both "%s" and "%[1]s_base64"`, name)
	}
	return string(binary)
}

func (f *fields) time(name, text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	if digits, ok := strings.CutPrefix(text, millisPrefix); ok {
		if millis, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return time.UnixMilli(millis)
		}
	}
	t, err := ParseTime(text)
	if err != nil {
		f.fail("%q is %w", name, err)
	}
	return t
}

func (f *fields) priority(text string) core.Priority {
	if text == "high" {
		return core.High
	}
	if text != "" && text != "normal" {
		f.fail(`"priority" is %.60q; it must be "normal" or "high"`, text)
	}
	return core.Normal
}

func (f *fields) headers(headers map[string]string, binary map[string][]byte) map[string]string {
	if headers == nil && binary != nil {
		headers = map[string]string{}
	}
	for encoded, value := range binary {
		name, err := base64.StdEncoding.DecodeString(encoded)
		if _, twice := headers[string(name)]; err != nil || twice {
			f.fail(`the name %.60q in "headers_base64" is not base64, or is in "headers" too`, encoded)
		}
		headers[string(name)] = string(value)
	}
	return headers
}

func (f *fields) body(raw json.RawMessage, binary []byte) []byte {
	switch absent := raw == nil || string(raw) == "null"; {
	case absent && binary == nil:
		f.fail(`it has no "body"; %s`, shape)
	case absent:
		return binary
	case binary != nil:
		f.fail(`it has both "body" and "body_base64"`)
	case raw[0] != '"':
	case bytes.IndexByte(raw, '\\') < 0:
		raw = raw[1 : len(raw)-1]
	default:
		return json.RawValue(raw).AppendUnquote(nil)
	}
	return bytes.Clone(raw)
}
