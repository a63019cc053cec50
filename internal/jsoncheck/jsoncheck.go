// Package jsoncheck finds JSON text that a decoder would change in silence.
package jsoncheck

import (
	"errors"
	"regexp"
	"unicode/utf8"
)

var (
	surrogate = regexp.MustCompile(`\\u[dD][89a-fA-F]`)
	// wholeEscapes are surrogate pairs and escaped backslashes.
	wholeEscapes = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`)
)

// Unicode refuses text in which a decoder would put U+FFFD.
func Unicode(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return errors.New(`it is not UTF-8; put other bytes in "body_base64"`)
	case surrogate.Match(text) && surrogate.Match(wholeEscapes.ReplaceAll(text, nil)):
		return errors.New(`a \u escape is half of a surrogate pair`)
	}
	return nil
}
