// Package filter selects records by subject pattern (rule 16) and by JMS
// selector (rule 17).
package filter

import (
	"fmt"

	"github.com/ferry/ferry/core/driver"
)

const (
	maxPatterns = 256
	// maxPatternSize is the longest binding key of RabbitMQ.
	maxPatternSize  = 255
	maxSelectorSize = 8 << 10
	maxNesting      = 32
)

// Filter is a compiled set of subject patterns and a selector. It is safe for
// concurrent use.
type Filter struct {
	patterns []subjectPattern
	selector condition
}

// Compile returns the filter that passes a record whose subject fits one of the
// patterns and whose headers satisfy the selector. Either part may be empty;
// when both are, the filter is nil. Errors wrap [driver.ErrInvalid].
func Compile(subjects []string, where string) (*Filter, error) {
	if len(subjects) == 0 && where == "" {
		return nil, nil
	}
	if len(subjects) > maxPatterns {
		return nil, fmt.Errorf("%w subjects: %d patterns, and the limit is %d", driver.ErrInvalid, len(subjects), maxPatterns)
	}
	f := new(Filter)
	for i, pattern := range subjects {
		if len(pattern) > maxPatternSize {
			return nil, fmt.Errorf("%w subject pattern at position %d: %d bytes, and the limit is %d",
				driver.ErrInvalid, i+1, len(pattern), maxPatternSize)
		}
		f.patterns = append(f.patterns, compileSubject(pattern))
	}
	if where != "" {
		selector, err := compileSelector(where)
		if err != nil {
			return nil, err
		}
		f.selector = selector
	}
	return f, nil
}

// Match reports whether r passes. A nil filter passes everything.
func (f *Filter) Match(r *driver.Record) bool {
	return f == nil || f.matchSubject(r.Subject) && (f.selector == nil || f.selector(r) == yes)
}

func (f *Filter) matchSubject(subject string) bool {
	for _, p := range f.patterns {
		if p.match(subject) {
			return true
		}
	}
	return len(f.patterns) == 0
}
