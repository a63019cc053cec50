package main

import (
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry/benchmarks/internal/report"
)

// A meter measures the messages that a session sends from its start on.
type meter struct {
	session *session
	sent    int
	mallocs uint64
	cpu     time.Duration
	began   time.Time
}

func (s *session) startMeter() meter {
	runtime.GC() // No one pays for another's garbage.
	return meter{session: s, sent: s.sent.count(), mallocs: mallocs(), cpu: cpuTime(), began: time.Now()}
}

// stop leaves out the allocations of building the messages, if the round built any.
func (m meter) stop(built sender, batch int) report.Round {
	r := report.Round{Seconds: time.Since(m.began).Seconds(), Messages: m.session.sent.count() - m.sent}
	r.CPUSeconds = (cpuTime() - m.cpu).Seconds()
	r.Allocs = float64(mallocs()-m.mallocs) / float64(max(r.Messages, 1))
	if batch > 0 {
		own := testing.AllocsPerRun(200, func() { built.build(keyCount, batch) }) / float64(batch)
		r.Allocs = max(r.Allocs-own, 0)
	}
	return r
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// cpuTime is what this process has used, with those of its children that have ended.
func cpuTime() (used time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		check(syscall.Getrusage(who, &usage))
		used += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return used
}

func microsSince(t time.Time) float64 { return time.Since(t).Seconds() * 1e6 }

func withLatencies(r report.Round, micros []float64) report.Round {
	slices.Sort(micros)
	r.P50, r.P90, r.P99 = report.Percentile(micros, 50), report.Percentile(micros, 90), report.Percentile(micros, 99)
	return r
}

// A stopwatch times messages by their numbers.
type stopwatch struct {
	mu      sync.Mutex
	started map[int]time.Time
	micros  []float64
}

func (w *stopwatch) start(seq int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started == nil {
		w.started = map[int]time.Time{}
	}
	w.started[seq] = time.Now()
}

func (w *stopwatch) stop(seq int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if began, ok := w.started[seq]; ok {
		w.micros = append(w.micros, microsSince(began))
		delete(w.started, seq)
	}
}

func (w *stopwatch) take() (micros []float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	micros, w.micros = w.micros, nil
	return micros
}
