package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ferry/ferry/core"
)

const (
	stepEnv = "FERRY_SCALE_STEP"
	// patience is how long a step may take, beyond its Duration, before it counts as stuck.
	patience = 20 * time.Minute
)

// step is the work of one child process.
type step struct {
	Work, URL string
	load
	Duration time.Duration
	// Crash ends the process with SIGKILL, and its bus open.
	Crash   bool
	Profile string
}

// result is what a step measured, from before Open to the end of its work.
type result struct {
	Wall, CPU time.Duration
	// Peak is the most resident memory, in bytes.
	Peak uint64
	// Count is the messages published or handled.
	Count   int
	Samples []sample

	profile string
}

type sample struct {
	Resident, Heap uint64
	Goroutines     int
}

var works = map[string]func(context.Context, *core.Bus, step, *result) error{
	"fill": fill, "reopen": reopen, "drain": drain, "flow": flow, "soak": soak,
}

func (s step) run(ctx context.Context) (r result, err error) {
	text, err := json.Marshal(s)
	if err != nil {
		return r, err
	}
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Duration+patience)
	defer cancel()
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), stepEnv+"="+string(text)), os.Stderr
	out, err := child.Output()
	if s.Crash && len(out) > 0 {
		err = nil
	}
	if err != nil {
		return r, fmt.Errorf("%s on %s: %w", s.Work, s.URL, errors.Join(err, ctx.Err()))
	}
	return r, json.Unmarshal(out, &r)
}

func runChild(ctx context.Context, text string) error {
	var s step
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	if s.Profile != "" {
		file, err := os.Create(s.Profile + ".cpu")
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
	}
	r := result{profile: s.Profile}
	start, cpu := time.Now(), cpuTime()
	bus, err := core.Open(ctx, s.URL, core.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))))
	if err != nil {
		return err
	}
	if err := works[s.Work](ctx, bus, s, &r); err != nil {
		return err
	}
	r.Wall, r.CPU = time.Since(start), cpuTime()-cpu
	pprof.StopCPUProfile()
	if !s.Crash {
		if err := bus.Close(ctx); err != nil {
			return err
		}
	}
	status, err := ownStatus()
	if err != nil {
		return err
	}
	r.Peak = status.VmHWM
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil || !s.Crash {
		return err
	}
	return syscall.Kill(os.Getpid(), syscall.SIGKILL)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Only bad arguments fail.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func ownStatus() (procfs.ProcStatus, error) {
	self, err := procfs.Self()
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return self.NewStatus()
}

// sample collects garbage first, so that Heap is what is alive.
func (r *result) sample() error {
	goroutines := runtime.NumGoroutine()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	status, err := ownStatus()
	r.Samples = append(r.Samples, sample{Resident: status.VmRSS, Heap: memory.HeapAlloc, Goroutines: goroutines})
	if err != nil || r.profile == "" {
		return err
	}
	file, err := os.Create(r.profile + ".heap")
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}
