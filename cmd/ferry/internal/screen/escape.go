// Package screen writes for people and scripts, and keeps text from a message,
// a name or an error from controlling the terminal.
package screen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Escape writes all that is not visible text as a Go escape: control bytes,
// line breaks, bidi overrides and bytes that are not UTF-8.
func Escape(s string) string {
	var out []byte
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if !visible(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			out = append(append(out, s[copied:i]...), quoted[1:len(quoted)-1]...)
			copied = i + size
		}
		i += size
	}
	if out == nil {
		return s
	}
	return string(out) + s[copied:]
}

func visible(r rune) bool { return ' ' <= r && r <= '~' || unicode.IsGraphic(r) }

// EscapeLines is [Escape] that keeps line feeds.
func EscapeLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// EscapingWriter applies [EscapeLines] to each write.
func EscapingWriter(w io.Writer) io.Writer { return escapingWriter{w} }

type escapingWriter struct{ w io.Writer }

func (e escapingWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(e.w, EscapeLines(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// EscapeJSON rewrites the JSON text in out[start:] so that DEL, the C1 controls
// and bidi overrides are escaped too, which an encoder leaves as they are.
func EscapeJSON(out []byte, start int) []byte {
	for start < len(out) && out[start] <= '~' {
		start++
	}
	rest := string(out[start:])
	out = out[:start]
	for _, r := range rest {
		if r <= '~' || visible(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// WriteJSON writes each value as a line of JSON that is safe on a terminal.
func WriteJSON[T any](w io.Writer, values ...T) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	for _, v := range values {
		if err := encoder.Encode(v); err != nil {
			return err
		}
	}
	_, err := w.Write(EscapeJSON(out.Bytes(), 0))
	return err
}
