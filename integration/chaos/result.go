package chaos

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ferry/ferry/integration/chaos/history"
)

// Result is the outcome of a run on one backend.
type Result struct {
	Backend string
	history.Verdict
	// Faults includes BrokerKills, but not Visits: the consumers that joined and left.
	Faults, BrokerKills, Visits int
	Took                        time.Duration
	// Err is nil if the run was completed and the contract held.
	Err error
}

// WorstRecovery returns the longest that work took to resume.
func (r Result) WorstRecovery() time.Duration { return slices.Max(append(r.Recoveries, 0)) }

// judge explains the first violations of each kind.
func (r Result) judge(events []history.Event, recovery time.Duration) error {
	var errs []error
	if r.WorstRecovery() > recovery {
		errs = append(errs, fmt.Errorf("work must resume within %v, and took %v", recovery, r.Recoveries))
	}
	seen := map[history.Breach]int{}
	for _, v := range r.Violations {
		if seen[v.Breach]++; seen[v.Breach] <= 2 {
			errs = append(errs, fmt.Errorf("%d of %d: %s", seen[v.Breach], r.Count(v.Breach), history.Explain(events, v)))
		}
	}
	return errors.Join(errs...)
}

// WriteTable writes results as Markdown.
func WriteTable(w io.Writer, results []Result) {
	fmt.Fprintln(w, "| Backend | Messages | Calls | Faults | Broker kills | Joins | Lost | Out of order | Other breaches | Duplicates | Worst recovery | Took |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range results {
		lost, disordered := r.Count(history.Lost), r.Count(history.OutOfOrder)
		fmt.Fprintf(w, "| %s ", r.Backend)
		if r.Err != nil {
			fmt.Fprint(w, "(failed) ")
		}
		for _, n := range []int{r.Messages, r.Calls, r.Faults, r.BrokerKills, r.Visits, lost, disordered, len(r.Violations) - lost - disordered, r.Duplicates} {
			fmt.Fprintf(w, "| %s ", humanize.Comma(int64(n)))
		}
		fmt.Fprintf(w, "| %.1f s | %.0f s |\n", r.WorstRecovery().Seconds(), r.Took.Seconds())
	}
}
