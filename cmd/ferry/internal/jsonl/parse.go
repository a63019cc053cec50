package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ferry/ferry/core"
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

func decode(text []byte) (*line[json.RawMessage], error) {
	// encoding/json would put U+FFFD in place of either, and say nothing.
	if !utf8.Valid(text) {
		return nil, errors.New(`it is not UTF-8; put other bytes in "body_base64"`)
	}
	if hasLoneSurrogate(text) {
		return nil, errors.New(`a \u escape is half of a surrogate pair`)
	}
	var l line[json.RawMessage]
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&l)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return nil, fmt.Errorf("it is a JSON %s; %s", mismatch.Value, shape)
		}
		return nil, fmt.Errorf("a JSON %s does not fit in %q; %s", mismatch.Value, mismatch.Field, shape)
	}
	if err != nil {
		return nil, fmt.Errorf("%.200s; %s", strings.TrimPrefix(err.Error(), "json: "), shape)
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return nil, errors.New("there is more after its JSON object; write one message a line")
	}
	return &l, nil
}

var (
	surrogate = regexp.MustCompile(`\\u[dD][89a-fA-F]`)
	// wholeEscapes are surrogate pairs and escaped backslashes.
	wholeEscapes = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`)
)

func hasLoneSurrogate(text []byte) bool {
	return surrogate.Match(text) && surrogate.Match(wholeEscapes.ReplaceAll(text, nil))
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
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		f.fail("%q is %.60q; write it with its zone, as in 2026-01-31T09:30:00Z", name, text)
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
		return raw[1 : len(raw)-1]
	default:
		var text string
		if err := json.Unmarshal(raw, &text); err != nil {
			f.fail(`"body": %w`, err)
		}
		return []byte(text)
	}
	return raw
}
