package conformance

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/ferry/ferry/core"
)

// ruleTitles has a few words for each rule of the contract.
var ruleTitles = [...]string{
	1:  "confirmed publishes",
	2:  "shared batches, bounded buffers",
	3:  "who owns a message",
	4:  "fields arrive byte for byte",
	5:  "the same limits everywhere",
	6:  "at least once",
	7:  "a source's start is fixed",
	8:  "members share the work",
	9:  "a key means order",
	10: "concurrency and the window",
	11: "retries back off",
	12: "dead letters",
	13: "groups are apart",
	14: "slow handlers and lost claims",
	15: "shutdown drains",
	16: "subject patterns",
	17: "selectors",
	18: "delays",
	19: "expiry",
	20: "priorities",
	21: "batch handlers",
	22: "dedup",
	23: "outbox and inbox",
	24: "a call gets its own reply",
	25: "deadlines and errors of calls",
	26: "contexts are obeyed",
	27: "recovery from cuts and restarts",
	28: "Close leaves nothing",
	29: "the broker's own wire form",
	30: "strict configuration and TLS",
	31: "existing topology",
}

const ruleCount = len(ruleTitles) - 1

// Status is the outcome of a case or a rule.
type Status string

// The outcomes.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	NotRun Status = "not run"
)

// Result is the outcome of one case.
type Result struct {
	Case   string `json:"case"`
	Rules  []int  `json:"rules,omitempty"`
	Status Status `json:"status"`
	// Details say why it failed or was not run.
	Details []string `json:"details,omitempty"`
	// Log is the start of what the buses of a failed case logged.
	Log string `json:"log,omitempty"`
	// Left is what may remain on the broker.
	Left    []core.Object `json:"left,omitempty"`
	Elapsed time.Duration `json:"elapsed_ns"`
}

// Report is the outcome of a run, in the order of the cases.
type Report struct {
	Target  string   `json:"target"`
	Results []Result `json:"results"`
}

// RuleResult sums up the cases of one rule.
type RuleResult struct {
	Rule int `json:"rule"`
	// Status is Passed only if the rule has cases, and all of them passed.
	Status Status `json:"status"`
	Passed int    `json:"passed"`
	Failed int    `json:"failed"`
	NotRun int    `json:"not_run"`
}

// With returns the results that have the status.
func (r Report) With(status Status) []Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(c Result) bool { return c.Status != status })
}

// Rules returns the outcome of every rule of the contract.
func (r Report) Rules() []RuleResult {
	rules := make([]RuleResult, ruleCount)
	for i := range rules {
		count := map[Status]int{}
		for _, c := range r.Results {
			if slices.Contains(c.Rules, i+1) {
				count[c.Status]++
			}
		}
		rules[i] = RuleResult{Rule: i + 1, Status: NotRun, Passed: count[Passed], Failed: count[Failed], NotRun: count[NotRun]}
		if count[Failed] > 0 {
			rules[i].Status = Failed
		} else if count[Passed] > 0 && count[NotRun] == 0 {
			rules[i].Status = Passed
		}
	}
	return rules
}

// Left returns what may remain on the broker, each object once.
func (r Report) Left() []core.Object {
	var left []core.Object
	seen := map[core.Object]bool{}
	for _, c := range r.Results {
		for _, o := range c.Left {
			if !seen[o] {
				seen[o] = true
				left = append(left, o)
			}
		}
	}
	return left
}

// WriteText writes each rule's outcome, each case that did not pass, and what is
// left on the broker, for a terminal.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RULE\tRESULT\tPASSED\tFAILED\tNOT RUN\tABOUT")
	for _, rule := range r.Rules() {
		if rule.Status == NotRun && rule.Passed > 0 {
			rule.Status = "partly run"
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%d\t%d\t%s\n", rule.Rule, rule.Status, rule.Passed, rule.Failed, rule.NotRun, ruleTitles[rule.Rule])
	}
	fmt.Fprintln(table)
	for _, c := range slices.Concat(r.With(NotRun), r.With(Failed)) {
		fmt.Fprintf(table, "%s: %s: %s\n", c.Status, c.Case, printable(strings.Join(c.Details, "; ")))
	}
	for _, o := range r.Left() {
		fmt.Fprintf(table, "may be left: %s %q\n", o.Kind, o.Name)
	}
	fmt.Fprintf(table, "%s: %d passed, %d failed, %d not run\n", r.Target, len(r.With(Passed)), len(r.With(Failed)), len(r.With(NotRun)))
	return table.Flush()
}

// printable escapes the control bytes that a broker's error may hold.
func printable(s string) string {
	quoted := strconv.Quote(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
