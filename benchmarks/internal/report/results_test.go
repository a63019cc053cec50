package report

import (
	"encoding/xml"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func sample() Results {
	rival := func(variant string, figure int) Contender {
		c := scoring("A & B", variant, figure)
		c.Framework = true
		return c
	}
	peers := []Contender{scoring("Ferry", "", 800), rival("defaults", 100), rival("high", 400), scoring(RawFamily, "lib, tuned", 1000), scoring("limit", "", 9000)}
	return Results{Method: "By hand.", Cases: []Case{
		{Name: "x/flow", Targets: []Target{{"A & B", 2}, {RawFamily, 0.9}}, Contenders: peers},
		{Name: "x/latency", ByLatency: true, Targets: []Target{{RawFamily, 1}}, Contenders: peers},
		{Name: "x/broken", Targets: []Target{{RawFamily, 1}}, Contenders: []Contender{{Family: "Ferry", Error: "lost"}, peers[3]}},
		{Name: "x/wide", Contenders: []Contender{{Rounds: []Round{{Messages: 2000, Seconds: 1, CPUSeconds: 0.5}}}}},
		{Name: "y/wide", Contenders: []Contender{{Error: "lost"}, scoring("Ferry", "idle", 0)}},
	}}
}

func TestTables(t *testing.T) {
	got := sample().Tables()
	for _, want := range []string{
		"| x/flow | 800 | 400 A & B | 2.0x | 8.0x | 1k lib; 9k limit | 0.80x; 0.09x | ≥ 2x A & B; ≥ 0.9x raw client | yes; **no** (0.8) |",
		"| x/latency | p99 0.8 ms | p99 0.1 ms A & B | 0.12x | 0.12x | p99 1 ms lib; p99 9 ms limit | 1.25x; 11x | p99 ≤ 1x raw client | yes |",
		"| x/broken | FAILED |  |  |  |  |  | ≥ 1x raw client | not measured |",
		"2 of 4 targets met",
		"| none | 2k (250 µs) | FAILED |\n| idle |  | 50.00% of a core |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestChartBarsStartAtOne(t *testing.T) {
	var svg strings.Builder
	if err := sample().Chart(&svg); err != nil {
		t.Fatal(err)
	}
	type bar struct {
		X     int `xml:"x,attr"`
		Width int `xml:"width,attr"`
	}
	var got struct {
		Bars []bar `xml:"g>g>g>rect"`
	}
	if err := xml.Unmarshal([]byte(svg.String()), &got); err != nil {
		t.Fatal(err)
	}
	if want := []bar{{455, 63}, {435, 20}, {330, 125}, {455, 20}}; !slices.Equal(got.Bars, want) {
		t.Errorf("got %v, want %v", got.Bars, want)
	}
}

func TestALaterFileReplacesACase(t *testing.T) {
	first, second, empty := filepath.Join(t.TempDir(), "1"), filepath.Join(t.TempDir(), "2"), filepath.Join(t.TempDir(), "3")
	again := Results{Method: "By hand.", Cases: []Case{{Name: "x/latency", Contenders: []Contender{scoring("Ferry", "", 7)}}}}
	for path, r := range map[string]Results{first: sample(), second: again, empty: {}} {
		if err := r.Write(path); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Read(first, second)
	if err != nil || got.Method != "By hand." || len(got.Cases) != 5 || got.Cases[1].Contenders[0].Rounds[0].Messages != 7 {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Read(empty); err == nil {
		t.Error("a file with no cases was accepted")
	}
}
