package report

import (
	"fmt"
	"slices"
	"strings"
)

// Markdown returns the case's heading, figures and verdicts.
func (c Case) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n%s\n\n", c.Name, c.About)
	header := []string{"Contender", "A second", "Spread", "Ferry's ratio", "CPU µs", "Allocations"}
	if c.ByLatency {
		header[2], header[3] = "Spread of p99", "Ferry's ratio of p99"
	}
	timed := slices.ContainsFunc(c.Contenders, func(p Contender) bool { return p.median(p99) > 0 })
	if timed {
		header = append(header, "p50 µs", "p90 µs", "p99 µs")
	}
	writeHeader(&b, header...)
	for i, p := range c.Contenders {
		row := make([]string, len(header))
		row[0] = p.Name()
		switch {
		case p.Error != "":
			row[1] = "FAILED: " + p.Error
		case !p.measured():
			row[1] = "not run"
		case p.idle():
			row[4] = p.cpu()
		default:
			row[1] = short(p.median(Round.Rate))
			row[2] = fmt.Sprintf("±%.0f%%", 100*Spread(p.each(c.figure())))
			if i > 0 && c.Contenders[0].measured() {
				row[3] = fmt.Sprintf("%.2fx", c.ratioTo(p))
			}
			row[4], row[5] = p.cpu(), fmt.Sprintf("%.1f", p.median(allocs))
			if p.median(p99) > 0 {
				for j, percentile := range []func(Round) float64{p50, p90, p99} {
					row[6+j] = fmt.Sprintf("%.0f", p.median(percentile))
				}
			}
		}
		writeRow(&b, row...)
	}
	b.WriteString("\n")
	for _, v := range c.Verdicts() {
		fmt.Fprintf(&b, "- %s: %s\n", v.Target, strings.TrimSpace(string(v.Outcome)+" "+v.detail()))
	}
	return b.String()
}

// Summary returns one table of all verdicts, and how many targets are met.
func Summary(cases []Case) string {
	var b strings.Builder
	writeHeader(&b, "Case", "Target", "Outcome")
	met, all := 0, 0
	for _, c := range cases {
		for _, v := range c.Verdicts() {
			writeRow(&b, c.Name, v.Target, string(v.Outcome)+" "+v.detail())
			if all++; v.Outcome == Met {
				met++
			}
		}
	}
	fmt.Fprintf(&b, "\n%d of %d targets met.\n", met, all)
	return b.String()
}

func (v Verdict) detail() string {
	switch {
	case v.Outcome == Unknown:
		return ""
	case v.Against == "":
		return fmt.Sprintf("(%.1f)", v.Measured)
	}
	return fmt.Sprintf("(%.2fx %s)", v.Measured, v.Against)
}

func (c Contender) cpu() string {
	if c.idle() {
		return fmt.Sprintf("%.2f%% of a core", 100*c.median(cpuShare))
	}
	if micros := c.median(cpuMicros); micros >= 999.5 {
		return fmt.Sprintf("%.0f", micros)
	}
	return short(c.median(cpuMicros))
}

func short(rate float64) string {
	switch {
	case rate >= 999_500:
		return fmt.Sprintf("%.3gM", rate/1e6)
	case rate >= 999.5:
		return fmt.Sprintf("%.3gk", rate/1e3)
	}
	return fmt.Sprintf("%.3g", rate)
}

func writeHeader(b *strings.Builder, cells ...string) {
	writeRow(b, cells...)
	b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

var cellEscaper = strings.NewReplacer("|", `\|`, "\n", " ")

func writeRow(b *strings.Builder, cells ...string) {
	for _, cell := range cells {
		b.WriteString("| " + cellEscaper.Replace(strings.TrimSpace(cell)) + " ")
	}
	b.WriteString("|\n")
}
