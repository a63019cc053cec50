package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Tables returns Markdown with a line for each case, and a line for each variation.
func (r Results) Tables() string {
	var b strings.Builder
	b.WriteString(r.Method + "\n")
	compared, varied := r.split()
	if len(compared) > 0 {
		b.WriteString("\nFigures are messages or calls a second, unless they are latencies. A ratio says how many times better Ferry is.\n\n")
		writeComparisons(&b, compared)
	}
	if len(varied) > 0 {
		b.WriteString("\nVariations, in messages a second, with Ferry's CPU time for each:\n\n")
		writeVariations(&b, varied)
	}
	return b.String()
}

func writeComparisons(b *strings.Builder, cases []Case) {
	writeHeader(b, "Case", "Ferry", "Best framework", "Ratio", "To its defaults", "Raw client or limit", "Ratio", "Target", "Met")
	met, all := 0, 0
	for _, c := range cases {
		row := c.figures()
		var targets, outcomes []string
		for _, v := range c.Verdicts() {
			outcome := string(v.Outcome)
			switch all++; v.Outcome {
			case Met:
				outcome = "yes"
				met++
			case Missed:
				outcome = fmt.Sprintf("**no** (%.3g)", v.Measured)
			case Unknown:
			}
			targets, outcomes = append(targets, v.Target), append(outcomes, outcome)
		}
		writeRow(b, append(row, strings.Join(targets, "; "), strings.Join(outcomes, "; "))...)
	}
	fmt.Fprintf(b, "\n%d of %d targets met.\n", met, all)
}

// figures returns the cells of a case up to its targets.
func (c Case) figures() []string {
	ferry := c.headline(c.Contenders[0])
	for _, p := range c.Contenders[1:] {
		if p.Family == c.Contenders[0].Family {
			ferry += "; " + c.headline(p) + " with " + p.Variant
		}
	}
	var rival, lead, leadOnDefaults string
	if best, ok := c.best(isFramework); ok {
		rival, lead = c.headline(best)+" "+best.shortName(), times(c.lead(best))
		if p, ok := c.best(func(p Contender) bool { return p.Family == best.Family && strings.HasPrefix(p.Variant, "defaults") }); ok {
			leadOnDefaults = times(c.lead(p))
		}
	}
	var limits, leads []string
	for _, p := range c.limits() {
		limits, leads = append(limits, c.headline(p)+" "+p.shortName()), append(leads, times(c.lead(p)))
	}
	return []string{c.Name, ferry, rival, lead, leadOnDefaults, strings.Join(limits, "; "), strings.Join(leads, "; ")}
}

// shortName leaves out settings, but names a raw client's library.
func (c Contender) shortName() string {
	if c.Family == RawFamily {
		library, _, _ := strings.Cut(c.Variant, ",")
		return library
	}
	return c.Family
}

func (c Case) headline(p Contender) string {
	switch {
	case !p.measured():
		return p.absence()
	case c.ByLatency:
		return "p99 " + millis(p.median(p99))
	}
	return short(p.median(Round.Rate))
}

func (c Contender) absence() string {
	if c.Error != "" {
		return "FAILED"
	}
	return "not run"
}

func writeVariations(b *strings.Builder, cases []Case) {
	header := []string{"Variation"}
	var rows [][]string
	for column, c := range cases {
		backend, _, _ := strings.Cut(c.Name, "/")
		header = append(header, backend)
		for _, v := range c.Contenders {
			name := cmp.Or(v.Variant, "none")
			i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == name })
			if i < 0 {
				i, rows = len(rows), append(rows, append([]string{name}, make([]string, len(cases))...))
			}
			switch cell := &rows[i][1+column]; {
			case !v.measured():
				*cell = v.absence()
			case v.idle():
				*cell = v.cpu()
			case v.median(p50) > 0:
				*cell = millis(v.median(p50))
			default:
				*cell = fmt.Sprintf("%s (%s µs)", short(v.median(Round.Rate)), v.cpu())
			}
		}
	}
	writeHeader(b, header...)
	for _, row := range rows {
		writeRow(b, row...)
	}
}

func millis(micros float64) string {
	if micros >= 100_000 {
		return fmt.Sprintf("%.0f ms", micros/1e3)
	}
	return fmt.Sprintf("%.3g ms", micros/1e3)
}

func times(ratio float64) string {
	switch {
	case ratio >= 9.95:
		return fmt.Sprintf("%.0fx", ratio)
	case ratio >= 2:
		return fmt.Sprintf("%.1fx", ratio)
	}
	return fmt.Sprintf("%.2fx", ratio)
}
