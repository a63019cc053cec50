package filter

import (
	"errors"
	"strings"
	"testing"

	"github.com/ferry/ferry/core/driver"
)

func TestSubjects(t *testing.T) {
	tests := []struct {
		pattern        string
		passes, misses []string
	}{
		{"eu.*.paid", []string{"eu.fr.paid", "eu..paid"}, []string{"eu.paid", "eu.a.b.paid", "EU.fr.paid", ""}},
		{"us.#", []string{"us", "us.", "us.a.b"}, []string{"usa", "", ".us"}},
		{"#", []string{"", ".", "a", "a.b"}, nil},
		{"#.#", []string{"", "a", "a.b.c"}, nil},
		{"", []string{""}, []string{"a", "."}},
		{"*", []string{"a", "*", "#"}, []string{"", ".", "a.b"}},
		{"*.*", []string{".", "a.", ".b"}, []string{"", "a", ".."}},
		{"*.#", []string{"a", "."}, []string{""}},
		{".", []string{"."}, []string{"", "a.", ".."}},
		{"#.", []string{".", "a."}, []string{"", "a"}},
		{"a*.#b", []string{"a*.#b"}, []string{"ab.b", "a.b"}},
		{"#.b.#.c", []string{"b.c", "a.b.c.b.x.c"}, []string{"b.c.x", "c.b"}},
		{strings.Repeat("#.a.", 60) + "b", nil, []string{strings.Repeat("a.", 127) + "c"}},
	}
	for _, test := range tests {
		f := mustCompile(t, []string{test.pattern}, "")
		for want, subjects := range map[bool][]string{true: test.passes, false: test.misses} {
			for _, subject := range subjects {
				if got := f.Match(&driver.Record{Subject: subject}); got != want {
					t.Errorf("%q on %q = %v", test.pattern, subject, got)
				}
			}
		}
	}
}

func TestAnySubjectAndTheSelectorMustMatch(t *testing.T) {
	f := mustCompile(t, []string{"a", "b"}, "x = 1")
	for subject, want := range map[string]bool{"a": true, "b": true, "c": false} {
		for x, selected := range map[string]bool{"1": true, "2": false} {
			r := record("x", x)
			r.Subject = subject
			if got := f.Match(r); got != (want && selected) {
				t.Errorf("subject %s, x %s = %v", subject, x, got)
			}
		}
	}
	if none := mustCompile(t, nil, ""); none != nil || !none.Match(record()) {
		t.Error("an empty filter must be nil and pass everything")
	}
}

func TestSubjectLimits(t *testing.T) {
	for _, subjects := range [][]string{{strings.Repeat("a", maxPatternSize+1)}, make([]string, maxPatterns+1)} {
		if _, err := Compile(subjects, ""); !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}

func matchByDefinition(pattern, words []string) bool {
	switch {
	case len(pattern) == 0:
		return len(words) == 0
	case pattern[0] == "#":
		return matchByDefinition(pattern[1:], words) || len(words) > 0 && matchByDefinition(pattern, words[1:])
	default:
		return len(words) > 0 && (pattern[0] == "*" || pattern[0] == words[0]) && matchByDefinition(pattern[1:], words[1:])
	}
}

func checkSubject(t *testing.T, pattern, subject string) {
	p := compileSubject(pattern)
	if got, want := p.match(subject), matchByDefinition(p, compileSubject(subject)); got != want {
		t.Fatalf("%q on %q = %v, want %v", pattern, subject, got, want)
	}
}

// allStrings returns every string of up to n characters of the alphabet.
func allStrings(alphabet string, n int) []string {
	all := []string{""}
	if n > 0 {
		for _, rest := range allStrings(alphabet, n-1) {
			for _, c := range alphabet {
				all = append(all, string(c)+rest)
			}
		}
	}
	return all
}

func TestEveryShortSubject(t *testing.T) {
	subjects := allStrings("ab.", 4)
	for _, pattern := range allStrings("a.*#", 5) {
		for _, subject := range subjects {
			checkSubject(t, pattern, subject)
		}
	}
}

func FuzzSubject(f *testing.F) {
	f.Add("#.a.*.#", "b.a..c")
	f.Fuzz(func(t *testing.T, pattern, subject string) {
		if len(pattern) < 20 && len(subject) < 20 {
			checkSubject(t, pattern, subject)
		}
	})
}
