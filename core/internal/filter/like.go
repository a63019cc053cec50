package filter

import (
	"strings"
	"unicode/utf8"
)

// likePattern is the parts of a LIKE pattern: runs of literal text, and wildcards.
type likePattern []likePart

type likePart struct {
	wildcard rune // '%', '_', or 0 for a literal
	literal  string
}

func compileLike(n *likeNode) (likePattern, error) {
	escape := rune(-1)
	if n.Escape != "" {
		runes := []rune(unquote(n.Escape))
		if len(runes) != 1 {
			return nil, errorAt(n.Pos.Offset, "ESCAPE takes one character")
		}
		escape = runes[0]
	}

	var parts likePattern
	var literal strings.Builder
	endLiteral := func() {
		if literal.Len() > 0 {
			parts = append(parts, likePart{literal: literal.String()})
			literal.Reset()
		}
	}
	runes := []rune(unquote(n.Pattern))
	for i := 0; i < len(runes); i++ {
		switch runes[i] {
		case escape:
			if i++; i == len(runes) || runes[i] != '%' && runes[i] != '_' && runes[i] != escape {
				return nil, errorAt(n.Pos.Offset, "the escape character must come before %%, _ or itself")
			}
			literal.WriteRune(runes[i])
		case '%', '_':
			endLiteral()
			parts = append(parts, likePart{wildcard: runes[i]})
		default:
			literal.WriteRune(runes[i])
		}
	}
	endLiteral()
	return parts, nil
}

// match only ever goes back to the latest "%", so its time is at most the
// product of the two lengths.
func (p likePattern) match(s string) bool {
	next, afterAny, retry := 0, -1, ""
	for next < len(p) || s != "" {
		if next < len(p) {
			switch part := p[next]; {
			case part.wildcard == '%':
				if next++; next == len(p) {
					return true
				}
				afterAny, retry = next, s
				continue
			case part.wildcard == '_' && s != "":
				next, s = next+1, skipCharacter(s)
				continue
			case part.wildcard == 0 && strings.HasPrefix(s, part.literal):
				next, s = next+1, s[len(part.literal):]
				continue
			}
		}
		if retry == "" {
			return false
		}
		retry = skipCharacter(retry)
		next, s = afterAny, retry
	}
	return true
}

func skipCharacter(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[size:]
}
