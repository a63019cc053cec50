package report

import (
	_ "embed"
	"io"
	"math"
	"strings"
	"text/template"
)

//go:embed chart.svg.tmpl
var chartText string

var chartTemplate = template.Must(template.New("chart").Parse(chartText))

// The axis is logarithmic. A ratio beyond it is drawn at its end, with its true label.
const (
	leastRatio, mostRatio = 0.25, 64
	axisLeft, axisWidth   = 330, 500
	firstRow, rowHeight   = 84, 22
	groupGap              = 10
)

type chartRow struct {
	Y int
	// Group is set in the first row of each backend.
	Group, Name string
	Bars        []chartBar
}

type chartBar struct {
	Framework          bool
	Left, Width, Label int
	Text               string
}

func axisX(ratio float64) int {
	share := math.Log(ratio/leastRatio) / math.Log(mostRatio/leastRatio)
	return axisLeft + int(math.Round(axisWidth*min(max(share, 0), 1)))
}

// Chart draws Ferry's ratios to the best framework and to the first limit as SVG.
// It has its own background, so that it reads the same on any page.
func (r Results) Chart(w io.Writer) error {
	compared, _ := r.split()
	var rows []chartRow
	y, group, level := firstRow-groupGap, "", axisX(1)
	for _, c := range compared {
		backend, name, _ := strings.Cut(c.Name, "/")
		row := chartRow{Name: strings.ReplaceAll(name, "-", " ")}
		if backend != group {
			row.Group, group, y = backend, backend, y+groupGap
		}
		if c.ByLatency {
			row.Name += " (p99)"
		}
		peers := c.limits()
		peers = peers[:min(len(peers), 1)]
		if rival, ok := c.best(isFramework); ok {
			peers = append([]Contender{rival}, peers...)
		}
		for _, peer := range peers {
			end := axisX(c.lead(peer))
			row.Bars = append(row.Bars, chartBar{
				Framework: peer.Framework, Left: min(end, level), Width: max(end-level, level-end, 1), Label: max(end, level) + 4,
				Text: times(c.lead(peer)) + " " + peer.shortName(),
			})
		}
		row.Y, y = y, y+rowHeight
		rows = append(rows, row)
	}
	ticks := map[float64]int{}
	for ratio := leastRatio; ratio <= mostRatio; ratio *= 2 {
		ticks[ratio] = axisX(ratio)
	}
	return chartTemplate.Execute(w, map[string]any{"Rows": rows, "Ticks": ticks, "Bottom": y, "Height": y + 12})
}
