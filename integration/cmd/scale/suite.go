package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	mostMemory = 256 << 20
	// mostForGroup is for a subscription's goroutines and prefetch, on any backend.
	mostForGroup = 512 << 10
	mostReopen   = 5 * time.Second
	// mostKept is what the heap may grow by over all the keys: the messages that mem:// retains, and buffers.
	mostKept = 4 << 20
)

// suite runs the parts, prints their tables and notes what they miss.
type suite struct {
	messages       int
	soakTime       time.Duration
	root, profiles string
	steps          atomic.Int32
	missed         []string
}

func (s *suite) url(scheme string) string {
	if scheme == "file" {
		return "file://" + s.store()
	}
	return "mem://"
}

func (s *suite) store() string { return filepath.Join(s.root, "bus") }

func (s *suite) run(ctx context.Context, st step) (result, error) {
	if s.profiles != "" {
		st.Profile = filepath.Join(s.profiles, fmt.Sprintf("%02d-%s", s.steps.Add(1), st.Work))
	}
	return st.run(ctx)
}

func (s *suite) expect(met bool, format string, args ...any) {
	if !met {
		s.missed = append(s.missed, fmt.Sprintf(format, args...))
	}
}

// measure runs a step, prints its row and checks its memory.
func (s *suite) measure(ctx context.Context, name string, st step) (result, error) {
	r, err := s.run(ctx, st)
	if err != nil {
		return r, err
	}
	rate, cost := "", ""
	if r.Count > 0 {
		rate, cost = fmt.Sprintf("%.0f", r.rate()), fmt.Sprintf("%.1f µs", r.cost())
	}
	printRow(name, fmt.Sprintf("%.2f s", r.Wall.Seconds()), rate, cost, mebibytes(r.Peak))
	s.expect(r.Peak < mostMemory+uint64(st.Groups)*mostForGroup || st.URL == s.url("mem"), "%s took %s", name, mebibytes(r.Peak))
	return r, nil
}

func (r result) rate() float64 { return float64(r.Count) / r.Wall.Seconds() }

// cost is the microseconds of CPU time for each message.
func (r result) cost() float64 { return float64(r.CPU.Microseconds()) / float64(r.Count) }

func (s *suite) backlog(ctx context.Context) error {
	printSteps("Backlog on file://")
	var drains []result
	for _, n := range []int{s.messages / 10, s.messages} {
		l := load{Messages: n, Held: n / 10, Body: 256, Keys: 1000}
		for _, st := range []struct {
			name string
			step
		}{
			{fmt.Sprintf("Publish %d, and %d delayed", n, l.Held), step{Work: "fill", Crash: true}},
			{"Reopen after kill -9", step{Work: "reopen"}},
			{"Reopen after Close", step{Work: "reopen"}},
			{fmt.Sprint("Drain ", n), step{Work: "drain"}},
		} {
			st.URL, st.load = s.url("file"), l
			r, err := s.measure(ctx, st.name, st.step)
			if err != nil {
				return err
			}
			s.expect(st.Work != "reopen" || r.Wall < mostReopen, "%s took %v", st.name, r.Wall)
			if st.Work == "drain" {
				drains = append(drains, r)
			}
		}
		if err := os.RemoveAll(s.store()); err != nil {
			return err
		}
	}
	ratio := drains[1].rate() / drains[0].rate()
	fmt.Printf("\nThe large backlog drains at %.2f of the small one's rate, and at %.2f by CPU time.\n", ratio, drains[0].cost()/drains[1].cost())
	s.expect(ratio >= 0.5, "the large backlog drains at %.2f of the small one's rate", ratio)
	return nil
}

func (s *suite) shapes(ctx context.Context) error {
	printSteps("Other backlogs on file://")
	for _, shape := range []struct {
		name string
		load
	}{
		{"16 KiB bodies", load{Messages: s.messages / 200, Body: 16 << 10, Keys: 1000}},
		{"512 KiB bodies", load{Messages: s.messages / 5000, Body: 512 << 10, Keys: 1000}},
		{"100 groups", load{Messages: s.messages / 200, Body: 256, Keys: 1000, Groups: 100}},
		{"1,000 groups", load{Messages: s.messages / 2000, Body: 256, Keys: 1000, Groups: 1000}},
	} {
		for _, work := range []string{"fill", "drain"} {
			name := fmt.Sprintf("%s: %s %d", shape.name, work, shape.Messages)
			if _, err := s.measure(ctx, name, step{Work: work, URL: s.url("file"), load: shape.load}); err != nil {
				return err
			}
		}
		if err := os.RemoveAll(s.store()); err != nil {
			return err
		}
	}
	return nil
}

func (s *suite) flows(ctx context.Context) error {
	printSteps("Publishing while consuming")
	const keys = 100_000
	for _, scheme := range []string{"file", "mem"} {
		for _, shape := range []struct {
			name string
			load
		}{
			{"1,000 groups", load{Messages: s.messages / 2000, Body: 256, Keys: 1000, Groups: 1000}},
			{"100,000 keys", load{Messages: s.messages / 10, Body: 256, Keys: keys}},
			{"delays of 5 to 10 s", load{Messages: s.messages / 10, Body: 256, Delay: 5 * time.Second}},
		} {
			name := fmt.Sprintf("%s://, %s: %d", scheme, shape.name, shape.Messages)
			r, err := s.measure(ctx, name, step{Work: "flow", URL: s.url(scheme), load: shape.load})
			if err != nil {
				return err
			}
			before, after := r.Samples[0].Heap, r.Samples[1].Heap
			s.expect(shape.Keys < keys || after < before+mostKept, "%s took the heap from %s to %s", name, mebibytes(before), mebibytes(after))
			if err := os.RemoveAll(s.store()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *suite) soak(ctx context.Context) error {
	schemes := []string{"file", "mem"}
	results := make([]result, len(schemes))
	group, ctx := errgroup.WithContext(ctx)
	for i, scheme := range schemes {
		group.Go(func() (err error) {
			results[i], err = s.run(ctx, step{Work: "soak", URL: s.url(scheme), Duration: s.soakTime})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	printHead(fmt.Sprintf("Soak of %v: medians of each fifth", s.soakTime), "Backend", "Messages", "Live heap, MiB", "Resident, MiB", "Goroutines")
	for i, r := range results {
		row := []string{schemes[i] + "://", fmt.Sprint(r.Count)}
		for _, figure := range []struct {
			name, format string
			of           func(sample) float64
			// From the fifth with this index on, it may grow by slack.
			from  int
			slack float64
		}{
			{"live heap", "%.1f", func(s sample) float64 { return float64(s.Heap) / (1 << 20) }, 1, 0.5},
			// At this pace, Pebble's cache and memtables take minutes to fill.
			{"resident memory", "%.0f", func(s sample) float64 { return float64(s.Resident) / (1 << 20) }, 2, 16},
			{"goroutines", "%.0f", func(s sample) float64 { return float64(s.Goroutines) }, 1, 50},
		} {
			medians := fifths(r.Samples, figure.of)
			early, late := medians[figure.from], medians[4]
			s.expect(late <= early+figure.slack, "on %s://, %s grew from %.1f to %.1f", schemes[i], figure.name, early, late)
			row = append(row, strings.Trim(fmt.Sprintf(figure.format, medians), "[]"))
		}
		printRow(row...)
	}
	return os.RemoveAll(s.store())
}

func fifths(samples []sample, of func(sample) float64) (medians [5]float64) {
	for i := range medians {
		var values []float64
		for _, s := range samples[i*len(samples)/5 : (i+1)*len(samples)/5] {
			values = append(values, of(s))
		}
		slices.Sort(values)
		medians[i] = values[len(values)/2]
	}
	return medians
}

func mebibytes(bytes uint64) string { return fmt.Sprintf("%d MiB", bytes>>20) }

func printSteps(title string) {
	printHead(title, "Step", "Time", "Messages a second", "CPU for each", "Peak memory")
}

func printHead(title string, columns ...string) {
	fmt.Printf("\n## %s\n\n", title)
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }
