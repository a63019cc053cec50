package report

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Results are the cases of one run, or of several.
type Results struct {
	Method string `json:"method"`
	Cases  []Case `json:"cases"`
}

// Write saves the rounds as JSON, with each case's verdicts.
func (r Results) Write(path string) error {
	type judged struct {
		Case
		Verdicts []Verdict `json:"verdicts"`
	}
	var cases []judged
	for _, c := range r.Cases {
		cases = append(cases, judged{c, c.Verdicts()})
	}
	data, err := json.MarshalIndent(map[string]any{"method": r.Method, "cases": cases}, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Read joins files that [Results.Write] made. A later case replaces a whole
// earlier one of its name, so every ratio comes from a single run.
func Read(paths ...string) (all Results, err error) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return all, err
		}
		var r Results
		if err := json.Unmarshal(data, &r); err != nil {
			return all, fmt.Errorf("%s: %w", path, err)
		}
		if len(r.Cases) == 0 || slices.ContainsFunc(r.Cases, func(c Case) bool { return len(c.Contenders) == 0 }) {
			return all, fmt.Errorf("%s does not hold the results of a benchmark", path)
		}
		if !strings.Contains(all.Method, r.Method) {
			all.Method = strings.TrimSpace(all.Method + "\n" + r.Method)
		}
		for _, c := range r.Cases {
			if i := slices.IndexFunc(all.Cases, func(old Case) bool { return old.Name == c.Name }); i >= 0 {
				all.Cases[i] = c
			} else {
				all.Cases = append(all.Cases, c)
			}
		}
	}
	return all, nil
}

// split parts the cases that have peers, and so targets, from those that vary Ferry alone.
func (r Results) split() (compared, varied []Case) {
	for _, c := range r.Cases {
		if len(c.Targets) > 0 {
			compared = append(compared, c)
		} else {
			varied = append(varied, c)
		}
	}
	return compared, varied
}

// lead returns how many times better Ferry is than a peer, for latencies too.
func (c Case) lead(peer Contender) float64 {
	if c.ByLatency {
		return 1 / c.ratioTo(peer)
	}
	return c.ratioTo(peer)
}

// best returns the best of the measured peers that are wanted, if Ferry was measured.
func (c Case) best(wanted func(Contender) bool) (best Contender, ok bool) {
	ferry := c.Contenders[0]
	for _, p := range c.Contenders[1:] {
		if p.Family != ferry.Family && p.measured() && wanted(p) && (!ok || c.lead(p) < c.lead(best)) {
			best, ok = p, true
		}
	}
	return best, ok && ferry.measured()
}

func isFramework(p Contender) bool { return p.Framework }

// limits returns the best member of each family that is no framework, in the case's order.
func (c Case) limits() (limits []Contender) {
	for _, p := range c.Contenders[1:] {
		if best, ok := c.best(func(q Contender) bool { return q.Family == p.Family }); ok && !p.Framework && best.Name() == p.Name() {
			limits = append(limits, p)
		}
	}
	return limits
}
