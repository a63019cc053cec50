// Package screen writes for people and scripts, and keeps text from a message,
// a name or an error from controlling the terminal.
package screen

import (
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

// AppendJSON appends v as one line of JSON. Unlike encoding/json alone, it
// escapes DEL, the C1 controls and bidi overrides too.
func AppendJSON(out []byte, v any) ([]byte, error) {
	w := jsonEscaper{out}
	encoder := json.NewEncoder(&w)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return w.out, err
}

// jsonEscaper is given a whole value in one write.
type jsonEscaper struct{ out []byte }

func (e *jsonEscaper) Write(p []byte) (int, error) {
	copied := 0
	for i := 0; i < len(p); {
		if p[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(p[i:])
		if !visible(r) {
			e.out = append(e.out, p[copied:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				e.out = fmt.Appendf(e.out, `\u%04x`, unit)
			}
			copied = i + size
		}
		i += size
	}
	e.out = append(e.out, p[copied:]...)
	return len(p), nil
}

// WriteJSON writes each value as [AppendJSON] does.
func WriteJSON[T any](w io.Writer, values ...T) (err error) {
	var out []byte
	for _, v := range values {
		if out, err = AppendJSON(out, v); err != nil {
			return err
		}
	}
	_, err = w.Write(out)
	return err
}
