// Command chaos runs a seeded workload under faults, and prints a table of what it found.
//
//	chaos [flags] [BACKEND...]
//
// With no name it runs every backend. See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	tclog "github.com/testcontainers/testcontainers-go/log"
	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/integration/chaos"
	"github.com/ferry/ferry/integration/chaos/workload"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	s := chaos.Settings{Progress: slog.Default()}
	flag.Uint64Var(&s.Seed, "seed", rand.Uint64N(1e9), "decides the messages and the faults; random if not given")
	flag.IntVar(&s.Messages, "messages", 1_000_000, "the least to confirm on each backend; ActiveMQ and the clusters get a fifth")
	flag.IntVar(&s.Rate, "rate", 6000, "messages offered in a second; ActiveMQ and the clusters get a fifth")
	flag.IntVar(&s.Rounds, "rounds", 10, "storms, each with every kind of fault and a broker kill")
	flag.StringVar(&s.Ferry, "ferry", "ferry", "the ferry command, for the backend of that name")
	parallel := flag.Int("parallel", 1, "backends to run at once")
	flag.DurationVar(&s.Recovery, "recovery", 15*time.Second, "fail if work takes longer to resume")
	worker := flag.Bool("worker", false, "be one process of a run")
	flag.Parse()
	if *worker {
		return workload.Work(os.Stdin)
	}
	if min(s.Messages, s.Rounds, *parallel) < 1 || s.Rate < 500 {
		return errors.New("-messages, -rounds and -parallel must be positive, and -rate at least 500")
	}
	backends, err := choose(flag.Args())
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s.Worker = []string{self, "-worker"}
	if s.Folder, err = os.MkdirTemp("", "ferry-chaos-"); err != nil {
		return err
	}
	defer os.Remove(s.Folder) // It stays if a failed run left something in it.

	slog.Info("starting", "seed", s.Seed, "folder", s.Folder)
	results := runAll(backends, s, *parallel)
	fmt.Printf("Seed %d.\n\n", s.Seed)
	chaos.WriteTable(os.Stdout, results)
	for _, r := range results {
		err = errors.Join(err, r.Err)
	}
	return err
}

func runAll(backends []chaos.Backend, s chaos.Settings, parallel int) []chaos.Result {
	tclog.SetDefault(log.New(io.Discard, "", 0))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	results := make([]chaos.Result, len(backends))
	var runs errgroup.Group
	runs.SetLimit(parallel)
	for i, backend := range backends {
		runs.Go(func() error {
			results[i] = chaos.Run(ctx, backend, s)
			slog.Info(backend.Name, "passed", results[i].Err == nil)
			return nil
		})
	}
	_ = runs.Wait() // Each result holds its own error.
	return results
}

func choose(names []string) ([]chaos.Backend, error) {
	all := chaos.Backends()
	var known []string
	for _, b := range all {
		known = append(known, b.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown backend %q, want one of %v", name, known)
		}
	}
	return slices.DeleteFunc(all, func(b chaos.Backend) bool { return len(names) > 0 && !slices.Contains(names, b.Name) }), nil
}
