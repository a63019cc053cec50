package report

import (
	"slices"
	"strings"
	"testing"
)

func TestStatistics(t *testing.T) {
	hundred := make([]float64, 100)
	for i := range hundred {
		hundred[i] = float64(i + 1)
	}
	for name, c := range map[string]struct{ got, want float64 }{
		"median of none": {Median(nil), 0},
		"odd median":     {Median([]float64{9, 1, 2}), 2},
		"even median":    {Median([]float64{9, 1, 2, 4}), 3},
		"spread of none": {Spread(nil), 0},
		"spread":         {Spread([]float64{150, 100, 100}), 0.25},
		"p0":             {Percentile(hundred, 0), 1},
		"p50":            {Percentile(hundred, 50), 50},
		"p99":            {Percentile(hundred, 99), 99},
		"p99 of few":     {Percentile(hundred[:3], 99), 3},
		"p99 of none":    {Percentile(nil, 99), 0},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

// scoring gives a contender rounds whose rate and p99 are both the figure.
func scoring(family, variant string, figures ...int) Contender {
	c := Contender{Family: family, Variant: variant}
	for _, f := range figures {
		c.Rounds = append(c.Rounds, Round{Messages: f, Seconds: 1, CPUSeconds: 0.5, Allocs: 3, P99: float64(f)})
	}
	return c
}

func TestVerdicts(t *testing.T) {
	ferry, low, high := scoring("Ferry", "", 1, 800, 900), scoring("Peer", "low", 100), scoring("Peer", "high", 400)
	broken := scoring("Peer", "broken", 1)
	broken.Error = "lost a message"
	for name, c := range map[string]struct {
		Case
		want Verdict
	}{
		"met exactly": {
			Case{Targets: []Target{{"Peer", 2}}, Contenders: []Contender{ferry, high, low}},
			Verdict{"≥ 2x Peer", "Peer, high", 2, Met},
		},
		"the fastest variant counts": {
			Case{Targets: []Target{{"Peer", 3}}, Contenders: []Contender{ferry, low, high}},
			Verdict{"≥ 3x Peer", "Peer, high", 2, Missed},
		},
		"the lowest latency counts": {
			Case{ByLatency: true, Targets: []Target{{"Peer", 3}}, Contenders: []Contender{ferry, high, low}},
			Verdict{"p99 ≤ 3x Peer", "Peer, low", 8, Missed},
		},
		"a failed variant might have been the best": {
			Case{Targets: []Target{{"Peer", 2}}, Contenders: []Contender{ferry, low, broken}},
			Verdict{Target: "≥ 2x Peer", Outcome: Unknown},
		},
		"Ferry failed": {
			Case{Targets: []Target{{"Peer", 2}}, Contenders: []Contender{broken, low}},
			Verdict{Target: "≥ 2x Peer", Outcome: Unknown},
		},
		"no such peer": {
			Case{Targets: []Target{{"Other", 2}}, Contenders: []Contender{ferry, low}},
			Verdict{Target: "≥ 2x Other", Outcome: Unknown},
		},
		"allocations": {
			Case{MaxAllocs: 2, Contenders: []Contender{ferry}},
			Verdict{"≤ 2 allocations", "", 3, Missed},
		},
	} {
		if got := c.Verdicts(); !slices.Equal(got, []Verdict{c.want}) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestMarkdown(t *testing.T) {
	c := Case{Name: "mem/flow", About: "What it does.", Targets: []Target{{"Peer", 8}, {"Broken", 1}}, Contenders: []Contender{
		scoring("Ferry", "", 900_000, 1_000_000, 1_100_000),
		scoring("Peer", "tuned", 62_500),
		{Family: "Broken", Error: "a|b\nc"},
		scoring("Idle", "", 0),
		{Family: "Absent"},
	}}
	want := `### mem/flow

What it does.

| Contender | A second | Spread | Ferry's ratio | CPU µs | Allocations | p50 µs | p90 µs | p99 µs |
|---|---|---|---|---|---|---|---|---|
| Ferry | 1M | ±10% |  | 0.5 | 3.0 | 0 | 0 | 1000000 |
| Peer, tuned | 62.5k | ±0% | 16.00x | 8 | 3.0 | 0 | 0 | 62500 |
| Broken | FAILED: a\|b c |  |  |  |  |  |  |  |
| Idle |  |  |  | 50.00% of a core |  |  |  |  |
| Absent | not run |  |  |  |  |  |  |  |

- ≥ 8x Peer: met (16.00x Peer, tuned)
- ≥ 1x Broken: not measured
`
	if got := c.Markdown(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if got := Summary([]Case{c}); !strings.Contains(got, "| mem/flow | ≥ 8x Peer | met (16.00x Peer, tuned) |") || !strings.Contains(got, "1 of 2 targets met") {
		t.Errorf("summary:\n%s", got)
	}
}
