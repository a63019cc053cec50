// Package report turns the rounds of a benchmark into medians, verdicts and tables.
package report

import "fmt"

// RawFamily is that of the hand-tuned clients, whose variants start with their library.
const RawFamily = "raw client"

// Round is one measurement of one contender.
type Round struct {
	Messages int     `json:"messages"`
	Seconds  float64 `json:"seconds"`
	// CPUSeconds is the processor time of the whole process. A round with no messages measures only that.
	CPUSeconds float64 `json:"cpu_seconds"`
	// Allocs are those of the whole process for each message, less what building it takes.
	Allocs float64 `json:"allocs"`
	// The latencies are in microseconds, and zero where they were not taken.
	P50 float64 `json:"p50_us,omitempty"`
	P90 float64 `json:"p90_us,omitempty"`
	P99 float64 `json:"p99_us,omitempty"`
}

// Rate returns messages a second.
func (r Round) Rate() float64 { return float64(r.Messages) / r.Seconds }

// Contender is one library with one choice of settings.
type Contender struct {
	// Family is what a target names. Its best member counts.
	Family  string `json:"family"`
	Variant string `json:"variant,omitempty"`
	// Framework tells a rival from a raw client or another limit.
	Framework bool    `json:"framework,omitempty"`
	Rounds    []Round `json:"rounds"`
	Error     string  `json:"error,omitempty"`
}

// Name returns the family with the variant.
func (c Contender) Name() string {
	if c.Variant == "" {
		return c.Family
	}
	return c.Family + ", " + c.Variant
}

func (c Contender) measured() bool { return c.Error == "" && len(c.Rounds) > 0 }

func (c Contender) each(figure func(Round) float64) []float64 {
	values := make([]float64, len(c.Rounds))
	for i, r := range c.Rounds {
		values[i] = figure(r)
	}
	return values
}

func (c Contender) median(figure func(Round) float64) float64 { return Median(c.each(figure)) }

func (c Contender) idle() bool { return c.median(Round.Rate) == 0 }

func cpuMicros(r Round) float64 { return r.CPUSeconds * 1e6 / float64(r.Messages) }
func cpuShare(r Round) float64  { return r.CPUSeconds / r.Seconds }
func allocs(r Round) float64    { return r.Allocs }
func p50(r Round) float64       { return r.P50 }
func p90(r Round) float64       { return r.P90 }
func p99(r Round) float64       { return r.P99 }

// Target bounds Ferry's ratio to the best of a family: from below for rates,
// and from above for latencies.
type Target struct {
	Family string  `json:"family"`
	Ratio  float64 `json:"ratio"`
}

// Case is one workload, as run by Ferry, which is the first contender, and its peers.
type Case struct {
	Name  string `json:"name"`
	About string `json:"about"`
	// ByLatency compares the 99th percentiles in place of the rates.
	ByLatency  bool        `json:"by_latency,omitempty"`
	Targets    []Target    `json:"targets"`
	MaxAllocs  float64     `json:"max_allocs,omitempty"`
	Contenders []Contender `json:"contenders"`
}

func (c Case) figure() func(Round) float64 {
	if c.ByLatency {
		return p99
	}
	return Round.Rate
}

func (c Case) ratioTo(peer Contender) float64 {
	return c.Contenders[0].median(c.figure()) / peer.median(c.figure())
}

// Outcome says whether a target is met.
type Outcome string

// The outcomes. A target is Unknown if a contender that it depends on failed or did not run.
const (
	Met     Outcome = "met"
	Missed  Outcome = "MISSED"
	Unknown Outcome = "not measured"
)

// Verdict is how Ferry stands to one target.
type Verdict struct {
	Target   string  `json:"target"`
	Against  string  `json:"against,omitempty"`
	Measured float64 `json:"measured"`
	Outcome  Outcome `json:"outcome"`
}

// Verdicts judges each target of the case.
func (c Case) Verdicts() []Verdict {
	var verdicts []Verdict
	for _, t := range c.Targets {
		verdicts = append(verdicts, c.judge(t))
	}
	if c.MaxAllocs > 0 {
		v := Verdict{Target: fmt.Sprintf("≤ %g allocations", c.MaxAllocs), Outcome: Unknown}
		if ferry := c.Contenders[0]; ferry.measured() {
			v.Measured = ferry.median(allocs)
			v.Outcome = outcome(v.Measured <= c.MaxAllocs)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (c Case) judge(t Target) Verdict {
	unknown := Verdict{Target: fmt.Sprintf("≥ %gx %s", t.Ratio, t.Family), Outcome: Unknown}
	worse := func(a, b float64) bool { return a < b }
	if c.ByLatency {
		unknown.Target = fmt.Sprintf("p99 ≤ %gx %s", t.Ratio, t.Family)
		worse = func(a, b float64) bool { return a > b }
	}
	v := unknown
	for _, peer := range c.Contenders[1:] {
		if peer.Family != t.Family {
			continue
		}
		if !peer.measured() || !c.Contenders[0].measured() {
			return unknown
		}
		if ratio := c.ratioTo(peer); v.Against == "" || worse(ratio, v.Measured) {
			v.Against, v.Measured, v.Outcome = peer.Name(), ratio, outcome(!worse(ratio, t.Ratio))
		}
	}
	return v
}

func outcome(met bool) Outcome {
	if met {
		return Met
	}
	return Missed
}
