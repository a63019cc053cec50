package conformance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// Test runs every case as a subtest of t, so that -run selects among them. One
// that lacks a fixture is skipped. The report holds the selected cases.
func Test(t *testing.T, target Target) Report {
	t.Helper()
	s, err := newSuite(target)
	if err != nil {
		t.Fatal(err)
	}
	// t.Parallel would tie the number of cases at once to GOMAXPROCS.
	return s.schedule(s.cases(), func(c Case, record func(Result)) {
		t.Run(c.Name, func(t *testing.T) {
			result := s.run(t.Context(), c)
			record(result)
			switch details := strings.Join(result.Details, "\n"); result.Status {
			case Failed:
				t.Errorf("rules %v: %s\n%s", c.Rules, details, result.Log)
			case NotRun:
				t.Skip("not run: " + details)
			}
		})
	})
}

// RunOptions adjust [Run].
type RunOptions struct {
	// Match, if not nil, selects cases by name.
	Match *regexp.Regexp
	// Progress, if not nil, is called after each case, one call at a time.
	Progress func(done, total int, last Result)
}

// Run runs the cases from a program. It returns an error if it cannot start or
// ctx ends; failed cases are in the report. Even then it cleans up.
func Run(ctx context.Context, target Target, opts RunOptions) (Report, error) {
	s, err := newSuite(target)
	if err != nil {
		return Report{}, err
	}
	cases := slices.DeleteFunc(s.cases(), func(c Case) bool { return opts.Match != nil && !opts.Match.MatchString(c.Name) })
	if len(cases) == 0 {
		return Report{}, errors.New("conformance: no case matches " + opts.Match.String())
	}
	if err := s.reach(ctx); err != nil {
		return Report{}, fmt.Errorf("conformance: %w", err)
	}
	var mu sync.Mutex
	done := 0
	report := s.schedule(cases, func(c Case, record func(Result)) {
		result := s.run(ctx, c)
		record(result)
		mu.Lock()
		defer mu.Unlock()
		if done++; opts.Progress != nil {
			opts.Progress(done, len(cases), result)
		}
	})
	return report, ctx.Err()
}

func (s *suite) cases() []Case { return append(Cases(), s.Extra...) }

// schedule runs the cases that can share the broker, and then the others.
func (s *suite) schedule(cases []Case, run func(c Case, record func(Result))) Report {
	results := make([]Result, len(cases))
	var group errgroup.Group
	group.SetLimit(s.Parallel)
	for i, c := range cases {
		if !c.Alone {
			group.Go(func() error {
				run(c, func(r Result) { results[i] = r })
				return nil
			})
		}
	}
	_ = group.Wait() // Nothing returns an error.
	for i, c := range cases {
		if c.Alone {
			run(c, func(r Result) { results[i] = r })
		}
	}
	return Report{Target: s.Name, Results: slices.DeleteFunc(results, func(r Result) bool { return r.Status == "" })}
}

func (s *suite) run(ctx context.Context, c Case) Result {
	result := Result{Case: c.Name, Rules: c.Rules, Status: NotRun}
	for _, f := range c.Needs {
		if !s.has(f) {
			result.Details = append(result.Details, "needs the "+string(f)+" fixture")
		}
	}
	if ctx.Err() != nil {
		result.Details = []string{interrupted}
	}
	if result.Details != nil {
		return result
	}

	timeout := s.Timeout
	if slices.Contains(c.Needs, NeedsRestart) {
		timeout *= 3
	}
	start := time.Now()
	t := newT(ctx, s, timeout)
	t.execute(c.Run, timeout+teardownTimeout)
	t.tearDown()
	t.fill(&result)
	if ctx.Err() != nil && result.Status == Failed {
		result.Status, result.Details = NotRun, []string{interrupted}
	}
	result.Left = t.sweep()
	result.Elapsed = time.Since(start)
	return result
}

const interrupted = "interrupted"
