package console

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ferry/ferry/core"
)

func TestTextOf(t *testing.T) {
	for s, want := range map[string]text{
		"":                nil,
		"<b>é\n\t\ufffd":  {"<b>é\n\t\ufffd"},
		`\x00`:            {`\x00`},
		"\x00\xffa\r":     {"", `\x00\xff`, "a", `\x0d`},
		"a\u202e\u009bb":  {"a", `\u{202e}\u{9b}`, "b"},
		"0123456789":      {"0123456789"},
		"012345678é":      {"012345678", "…"},
		"0123456789 more": {"0123456789", "…"},
	} {
		if got := textOf(s, 10); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", s, got, want)
		}
	}
}

func FuzzTextOf(f *testing.F) {
	f.Add("a\x1b[2J\xc3\u2028\U000e0001é", 9)
	f.Fuzz(func(t *testing.T, s string, limit int) {
		limit &= 0xff
		shown := textOf(s, limit).String()
		hidden := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, hidden) || len(shown) > 4*limit+len("…") {
			t.Errorf("%q within %d became %q", s, limit, shown)
		}
	})
}

func TestMessageBeyondFerrysLimits(t *testing.T) {
	huge := strings.Repeat("é", 1<<16)
	m := &core.Message{ID: "id", Key: huge, Body: []byte("x" + huge), Headers: map[string]string{}, Time: time.UnixMilli(1 << 60)}
	for i := range core.MaxHeaders + 7 {
		m.Headers[fmt.Sprint(i)] = huge
	}
	shown := messageOf(m)
	encoded, err := json.Marshal(shown)
	if err != nil || len(encoded) > 200<<10 || !shown.Cut || shown.Size != len(m.Body) || shown.HeadersCut != 7 {
		t.Errorf("%d bytes, cut %t, size %d, %d headers cut: %v", len(encoded), shown.Cut, shown.Size, shown.HeadersCut, err)
	}
	if want := (text{"x" + huge[:bodyShown-2], "…"}); !slices.Equal(shown.Body, want) {
		t.Errorf("the body ends in %q", shown.Body[1:])
	}
}
