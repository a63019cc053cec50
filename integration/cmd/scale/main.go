// Command scale measures the built-in broker under large loads, through Ferry's
// public API, and prints Markdown. It needs Linux and 8 GB free under TMPDIR.
//
//	scale [-only backlog,shapes,flows,soak] [-messages 10000000] [-soak 10m]
//
// Each step runs in a process of its own, so that its peak memory is its own.
// The exit code is 1 if a step fails or misses its limit.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	_ "github.com/ferry/ferry/drivers/builtin/file"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

const leastMessages = 100_000

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if text := os.Getenv(stepEnv); text != "" {
		return runChild(ctx, text)
	}
	var s suite
	only := flag.String("only", "backlog,shapes,flows,soak", "the parts to run")
	flag.IntVar(&s.messages, "messages", 10_000_000, "the large backlog; the other loads are in proportion")
	flag.DurationVar(&s.soakTime, "soak", 10*time.Minute, "the length of the soak")
	flag.StringVar(&s.profiles, "profiles", "", "a folder for CPU and heap profiles of each step")
	flag.Parse()
	if s.messages < leastMessages || s.soakTime < leastSoak || flag.NArg() > 0 {
		return fmt.Errorf("give only flags, with -messages of at least %d and -soak of at least %v", leastMessages, leastSoak)
	}
	known := map[string]func(context.Context) error{"backlog": s.backlog, "shapes": s.shapes, "flows": s.flows, "soak": s.soak}
	var parts []func(context.Context) error
	for name := range strings.SplitSeq(*only, ",") {
		if known[name] == nil {
			return fmt.Errorf("-only takes backlog, shapes, flows and soak, not %q", name)
		}
		parts = append(parts, known[name])
	}

	var err error
	if s.root, err = os.MkdirTemp("", "ferry-scale-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.root)
	for _, part := range parts {
		if err := part(ctx); err != nil {
			return err
		}
	}
	if len(s.missed) > 0 {
		return fmt.Errorf("missed: %s", strings.Join(s.missed, "; "))
	}
	return nil
}
