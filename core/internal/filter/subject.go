package filter

import "strings"

// subjectPattern is the words of a pattern. As on a RabbitMQ topic exchange, the
// empty string has no words, and any other has one more word than it has dots.
type subjectPattern []string

func compileSubject(pattern string) subjectPattern {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

// match only ever goes back to the latest "#", so its time is at most the
// product of the two lengths.
func (p subjectPattern) match(subject string) bool {
	if subject == "" {
		return p.matchesNoWords()
	}
	next, start := 0, 0
	afterHash, hashEnd := -1, 0
	for start <= len(subject) {
		end := wordEnd(subject, start)
		switch {
		case next < len(p) && p[next] == "#":
			next++
			if next == len(p) {
				return true
			}
			afterHash, hashEnd = next, start
		case next < len(p) && (p[next] == "*" || p[next] == subject[start:end]):
			next, start = next+1, end+1
		case afterHash >= 0:
			hashEnd = wordEnd(subject, hashEnd) + 1
			next, start = afterHash, hashEnd
		default:
			return false
		}
	}
	return p[next:].matchesNoWords()
}

func (p subjectPattern) matchesNoWords() bool {
	for _, word := range p {
		if word != "#" {
			return false
		}
	}
	return true
}

func wordEnd(subject string, start int) int {
	for start < len(subject) && subject[start] != '.' {
		start++
	}
	return start
}
