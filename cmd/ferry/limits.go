package main

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/pump"
	"github.com/ferry/ferry/core"
)

// limitFlags say when a command that consumes should stop.
type limitFlags struct{ pump.Limits }

func (f *limitFlags) add(cmd *cobra.Command, countUsage string) {
	cmd.Flags().IntVarP(&f.Count, "count", "n", 0, countUsage)
	cmd.Flags().DurationVar(&f.Idle, "idle", 0, "stop once nothing has come for this long")
}

func (f *limitFlags) check(cmd *cobra.Command) error {
	// Zero must not quietly mean all.
	if cmd.Flags().Changed("count") && f.Count < 1 || cmd.Flags().Changed("idle") && f.Idle <= 0 {
		return usagef("--count and --idle must be positive")
	}
	return nil
}

// options fetch no further ahead than the count needs, and report gaps.
func (f *limitFlags) options(cmd *cobra.Command) []core.SubscribeOption {
	window := pump.Prefetch
	if f.Count > 0 {
		window = min(window, f.Count)
	}
	return []core.SubscribeOption{
		core.Prefetch(window),
		core.OnGap(func(reason error) { notef(cmd, "messages may have been missed: %v", reason) }),
	}
}
