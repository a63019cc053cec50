package console

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ferry/ferry/core"
)

// How much is shown of a body, and of any other string. A plain client may have
// written more than Ferry's limits allow.
const bodyShown, fieldShown = 8 << 10, 1 << 10

// A message is what the page shows of one.
type message struct {
	// Ref is the ID's own bytes, by which to redrive it.
	Ref           []byte    `json:"ref"`
	ID            text      `json:"id,omitempty"`
	Key           text      `json:"key,omitempty"`
	Subject       text      `json:"subject,omitempty"`
	CorrelationID text      `json:"correlationId,omitempty"`
	ReplyTo       text      `json:"replyTo,omitempty"`
	Headers       [][2]text `json:"headers,omitempty"`
	HeadersCut    int       `json:"headersCut,omitempty"`
	Body          text      `json:"body,omitempty"`
	Size          int       `json:"size"`
	Cut           bool      `json:"cut,omitempty"`
	// Times are in milliseconds, since JSON has no form for a year beyond 9999.
	Time      int64       `json:"time,omitempty"`
	ExpiresAt int64       `json:"expiresAt,omitempty"`
	Dead      *deadLetter `json:"dead,omitempty"`
}

type deadLetter struct {
	Attempts int  `json:"attempts"`
	Reason   text `json:"reason,omitempty"`
}

func messagesOf(msgs []*core.Message) []message {
	shown := make([]message, len(msgs))
	for i, m := range msgs {
		shown[i] = messageOf(m)
	}
	return shown
}

func messageOf(m *core.Message) message {
	shown := message{
		Ref: []byte(m.ID), ID: field(m.ID), Key: field(m.Key), Subject: field(m.Subject),
		CorrelationID: field(m.CorrelationID), ReplyTo: field(m.ReplyTo),
		Body: textOf(string(m.Body[:min(len(m.Body), bodyShown+utf8.UTFMax)]), bodyShown),
		Size: len(m.Body), Cut: len(m.Body) > bodyShown,
		Time: milliseconds(m.Time), ExpiresAt: milliseconds(m.ExpiresAt),
	}
	names := slices.Sorted(maps.Keys(m.Headers))
	if dead, ok := core.DeadLetterOf(m); ok {
		shown.Dead = &deadLetter{dead.Attempts, field(dead.Reason)}
		names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "ferry-dead-") })
	}
	shown.HeadersCut = max(0, len(names)-core.MaxHeaders)
	for _, name := range names[:len(names)-shown.HeadersCut] {
		shown.Headers = append(shown.Headers, [2]text{field(name), field(m.Headers[name])})
	}
	return shown
}

func milliseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// A text is any bytes, made fit to show. Its even runs are the bytes themselves.
// Its odd runs stand for what cannot be shown, and the page sets them apart, so
// that a NUL never looks like a message that says \x00.
type text []string

func (t text) String() string { return strings.Join(t, "") }

func field(s string) text { return textOf(s, fieldShown) }

// textOf shows the characters of s that fit into limit bytes.
func textOf(s string, limit int) text {
	var runs text
	var run strings.Builder
	add := func(standIn bool, piece string) {
		if standIn != (len(runs)%2 == 1) {
			runs = append(runs, run.String())
			run.Reset()
		}
		run.WriteString(piece)
	}
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if limit -= size; limit < 0 {
			add(true, "…")
			break
		}
		switch valid := r != utf8.RuneError || size > 1; {
		case valid && (unicode.IsGraphic(r) || r == '\n' || r == '\t'):
			add(false, s[:size])
		case size == 1:
			add(true, fmt.Sprintf(`\x%02x`, s[0]))
		default:
			add(true, fmt.Sprintf(`\u{%x}`, r))
		}
		s = s[size:]
	}
	if run.Len() > 0 {
		runs = append(runs, run.String())
	}
	return runs
}
