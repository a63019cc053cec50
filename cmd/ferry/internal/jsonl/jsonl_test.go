package jsonl

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ferry/ferry/core"
)

func FuzzRoundTrip(f *testing.F) {
	f.Add("id", "name", []byte("body"), int64(1_700_000_000_123))
	f.Add("\xff", "\x1b\u202e\U000e0001", []byte{0xc3}, int64(1)<<60)
	f.Add(`\ud800`, "", []byte("\x7f\u009b\"\\\n"), int64(-1)<<50)
	f.Fuzz(func(t *testing.T, a, b string, body []byte, millis int64) {
		at := time.UnixMilli(millis).UTC()
		want := &core.Message{
			ID: a, Key: b, Subject: a, CorrelationID: b, ReplyTo: a, Headers: map[string]string{a: b, b: a},
			Body: append([]byte{}, body...), ExpiresAt: at, Priority: core.High,
		}
		text, err := Append(nil, want)
		if err != nil {
			t.Fatal(err)
		}
		if !utf8.Valid(text) || bytes.IndexFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) != len(text)-1 {
			t.Fatalf("%q is not one visible line", text)
		}
		got, err := Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got.ExpiresAt = got.ExpiresAt.UTC(); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gave %+v, want %+v", text, got, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"body":[1],"headers_base64":{"/w==":"AA=="},"time":"2026-01-31T09:30:00+02:00"}`))
	f.Add([]byte(`{"body":"a\n\u00e9\ud83d\ude00\/","headers":{"a":"b"},"attempt":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := Parse(text)
		if err != nil {
			return
		}
		var plain struct{ Body any }
		if !json.Valid(text) {
			t.Fatalf("%q is not JSON, and was read", text)
		} else if err := json.Unmarshal(text, &plain); err == nil {
			if body, isText := plain.Body.(string); isText && body != string(m.Body) {
				t.Fatalf("%s has the body %q, not %q", text, body, m.Body)
			}
		}
		written, _ := Append(nil, m)
		if again, err := Parse(written); err != nil || !bytes.Equal(again.Body, m.Body) {
			t.Fatalf("%s was written as %s: %v", text, written, err)
		}
	})
}

func TestTimesAreWrittenInUTCWithMilliseconds(t *testing.T) {
	m, err := Parse([]byte(`{"body":"","time":"2026-01-31 10:30:00.0409+01:00"}`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"time":"2026-01-31T09:30:00.040Z","body":""}` + "\n"
	if got, err := Append(nil, m); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestParseRefusesWhatItWouldMisread(t *testing.T) {
	for text, want := range map[string]string{
		`{"id":"7"}`:                        `no "body"`,
		`null`:                              `no "body"`,
		`[1]`:                               "not a JSON object",
		"{\"body\":\"caf\xe9\"}":            "not UTF-8",
		`{"body":"\ud83d!"}`:                "surrogate",
		`{"body":"a","body_base64":"YQ=="}`: "both",
		`{"body":"","key":"a","key_base64":"YQ=="}`: "both",
		`{"body_base64":"?"}`:                       "base64",
		`{"body":"","time":"2026-01-31 09:30"}`:     "zone",
		`{"body":"","priority":"urgent"}`:           "priority",
		`{"body":"","headers":{"n":1}}`:             "headers",
		`{"body":` + strings.Repeat("[", 1<<20):     "nested",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
	if m, err := Parse([]byte(`{"body":"\ud83d\ude00\\ud83d"}`)); err != nil || string(m.Body) != `😀\ud83d` {
		t.Errorf("got %+v, %v", m, err)
	}
}
