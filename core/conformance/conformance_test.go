package conformance_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMemory(t *testing.T) {
	conformance.Test(t, conformance.Target{URL: "mem://conformance", Parallel: 16})
}

func TestCasesCoverTheContract(t *testing.T) {
	const outbox = 23 // It needs a database, so it comes as an extra case.
	var all conformance.Report
	names := map[string]bool{}
	for _, c := range conformance.Cases() {
		if names[c.Name] || !regexp.MustCompile(`^[a-z-]+/[a-z-]+$`).MatchString(c.Name) {
			t.Errorf("name %q is repeated or malformed", c.Name)
		}
		names[c.Name] = true
		all.Results = append(all.Results, conformance.Result{Rules: c.Rules, Status: conformance.Passed})
	}
	for _, rule := range all.Rules() {
		if (rule.Status == conformance.Passed) == (rule.Rule == outbox) {
			t.Errorf("rule %d has %d cases", rule.Rule, rule.Passed)
		}
	}
}

func runExtra(ctx context.Context, cases ...conformance.Case) (conformance.Report, error) {
	target := conformance.Target{URL: "mem://extra", Extra: cases, Timeout: time.Minute}
	return conformance.Run(ctx, target, conformance.RunOptions{Match: regexp.MustCompile("^extra/")})
}

func TestOutcomes(t *testing.T) {
	report, err := runExtra(t.Context(),
		conformance.Case{Name: "extra/passes", Rules: []int{1, 2, 3}, Run: func(*conformance.T) {}},
		conformance.Case{Name: "extra/fixture", Rules: []int{2}, Needs: []conformance.Fixture{conformance.NeedsProxy}},
		conformance.Case{Name: "extra/own", Run: func(t *conformance.T) { t.NotRun("a database") }},
		conformance.Case{Name: "extra/fails", Rules: []int{3}, Run: func(t *conformance.T) { t.Fatalf("\x1b[2Jbad") }},
		conformance.Case{Name: "extra/panics", Run: func(*conformance.T) { panic("oops") }},
		conformance.Case{Name: "extra/cleanup", Run: func(t *conformance.T) { t.Cleanup(func() { t.Errorf("late") }) }},
	)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`1 +passed +1 +0 +0 +confirmed publishes`, `2 +partly run +1 +0 +1 .*`, `3 +failed +1 +1 +0 .*`, `4 +not run +0 +0 +0 .*`,
		`not run: extra/fixture: needs the proxy fixture`, `not run: extra/own: needs a database`,
		`failed: extra/fails: conformance_test.go:\d+: \\x1b\[2Jbad`, `failed: extra/panics: .*oops.*`,
		`failed: extra/cleanup: .*late`, `mem: 1 passed, 3 failed, 2 not run`,
	} {
		if !regexp.MustCompile("(?m)^" + want + "$").MatchString(text.String()) {
			t.Errorf("no line matches %q in:\n%s", want, &text)
		}
	}
}

func TestInterruptedRunCleansUp(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var url string
	report, err := runExtra(ctx, conformance.Case{Name: "extra/first", Run: func(t *conformance.T) {
		url = t.URL()
		t.Must(t.Open().Declare(t.Context(), core.Queue("q"), core.Topic("t").Group("g")))
		interrupt()
		t.Must(t.Context().Err())
	}}, conformance.Case{Name: "extra/second", Alone: true})
	if err == nil || len(report.With(conformance.NotRun)) != 2 {
		t.Errorf("got %+v and error %v, want two cases not run and an error", report, err)
	}
	if left := report.Left(); len(left) > 0 {
		t.Errorf("listed as left: %v", left)
	}
	bus, err := core.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Close(t.Context())
	if left, err := bus.List(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("left %v, error %v", left, err)
	}
}

func TestBadTargets(t *testing.T) {
	for url, want := range map[string]string{"mem://": "mem://name", "mem://x?topology=verify": "topology", "nosuch://": "scheme"} {
		if _, err := conformance.Run(t.Context(), conformance.Target{URL: url}, conformance.RunOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that mentions %q", url, err, want)
		}
	}
}

// Some cases open buses outside their scratch namespace. The sweep must not follow them.
func TestSweepSparesOtherNamespaces(t *testing.T) {
	for _, url := range []string{"mem://precious", "mem://precious?namespace=mine"} {
		bus, err := core.Open(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		defer bus.Close(t.Context())
		if err := bus.Publish(t.Context(), core.Queue("jobs"), &core.Message{}); err != nil {
			t.Fatal(err)
		}
		report, err := conformance.Run(t.Context(), conformance.Target{URL: url}, conformance.RunOptions{Match: regexp.MustCompile("^(topology|config)/")})
		if err != nil || len(report.With(conformance.Failed)) > 0 {
			t.Fatalf("failed: %+v, error %v", report.With(conformance.Failed), err)
		}
		if kept, err := bus.Peek(t.Context(), "jobs", 10); err != nil || len(kept) != 1 {
			t.Errorf("%s: %d messages are left, error %v", url, len(kept), err)
		}
	}
}
