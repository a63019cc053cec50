package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/bench"
	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

const benchQueue = core.Queue("bench")

func newBenchCommand() *cobra.Command {
	var load bench.Load
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure throughput and latency",
		Long: `Publish to a queue in a scratch namespace while consuming from it, check that
every message arrived, and remove the namespace. Flat out, the latency of delivery
is mostly time spent in the backlog; give --rate to see it at a load.`,
		Example: "  ferry bench\n  ferry bench --count 5000 --rate 500 --batch 1",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runBench(cmd, load) },
	}
	flags := cmd.Flags()
	flags.IntVarP(&load.Count, "count", "n", 100_000, "messages to send")
	flags.IntVar(&load.Size, "size", 256, "bytes in a body")
	flags.IntVar(&load.Publishers, "publishers", 8, "concurrent publishers")
	flags.IntVar(&load.Batch, "batch", 100, "messages in one call")
	flags.IntVar(&load.Keys, "keys", 0, "distinct keys; 0 sends none")
	flags.IntVar(&load.Rate, "rate", 0, "messages a second; 0 is flat out")
	flags.DurationVar(&load.Patience, "timeout", 30*time.Second, "the silence after which the rest count as missing")
	addJSONFlag(cmd)
	return cmd
}

func checkLoad(l bench.Load) error {
	for _, f := range []struct {
		name               string
		value, least, most int
	}{
		{"count", l.Count, 1, 100_000_000}, {"size", l.Size, bench.MinSize, maxBodyFile}, {"publishers", l.Publishers, 1, 10_000},
		{"batch", l.Batch, 1, 100_000}, {"keys", l.Keys, 0, 100_000_000}, {"rate", l.Rate, 0, 100_000_000},
	} {
		if f.value < f.least || f.value > f.most {
			return usagef("--%s is %d; it must be from %d to %d", f.name, f.value, f.least, f.most)
		}
	}
	if l.Patience <= 0 {
		return usagef("--timeout must be positive")
	}
	if min(int64(l.Publishers)*int64(l.Batch), int64(l.Count))*int64(l.Size) > 1<<30 {
		return usagef("--publishers x --batch x --size would hold more than 1 GiB; lower one of them")
	}
	return nil
}

func runBench(cmd *cobra.Command, load bench.Load) error {
	if err := checkLoad(load); err != nil {
		return err
	}
	conn, err := connectionOf(cmd)
	if err != nil {
		return err
	}
	namespace, err := conn.enterScratch()
	if err != nil {
		return err
	}
	b := &bench.Bench{Load: load}
	var result bench.Result
	var objects []core.Object
	err = conn.with(cmd.Context(), func(ctx context.Context, bus *core.Bus) (err error) {
		if objects, err = bus.Plan(benchQueue); err != nil {
			return err
		}
		defer screen.Progress(cmd.ErrOrStderr(), func() string {
			return fmt.Sprintf("of %d: %d confirmed, %d arrived", load.Count, b.Confirmed.Load(), b.Arrived.Load())
		})()
		result, err = b.Run(ctx, bus, benchQueue)
		return err
	})
	if err == nil {
		err = output(printBench(cmd, result))
	}
	if objects != nil {
		if cause := conn.removeScratch(cmd.Context()); cause != nil {
			notef(cmd, "namespace %s was not removed: %s", namespace, describe(cause, nil))
			for _, o := range objects {
				notef(cmd, "may be left: %s %s", o.Kind, o.Name)
			}
		}
	}
	if err == nil && result.Missing > 0 {
		err = codedError{exitNegative, fmt.Errorf("%s of %d did not arrive", counted(result.Missing, "confirmed message"), load.Count)}
	}
	return err
}

// enterScratch moves c to a fresh namespace. That starts with the one it had, so
// that permissions given by prefix still hold.
func (c *connection) enterScratch() (namespace string, err error) {
	address, query, _ := strings.Cut(strings.TrimSpace(c.url), "?")
	// Encoding the options again would hide a fault that Open should report.
	if _, err := driver.ParseURL(c.url); err != nil {
		return "", err
	}
	options, err := url.ParseQuery(query)
	namespace = strings.TrimPrefix(fmt.Sprintf("%.80s-bench-%s", options.Get("namespace"), core.NewID()[:8]), "-")
	options.Set("namespace", namespace)
	c.url = address + "?" + options.Encode()
	return namespace, err
}

// removeScratch deletes c's namespace, or empties it where nothing can be deleted.
func (c *connection) removeScratch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	err := core.DeleteNamespace(ctx, c.url, c.logged()...)
	// A broker may take a moment to notice that the consumer has gone.
	for tries := 0; errors.Is(err, core.ErrInUse) && tries < 25; tries++ {
		time.Sleep(200 * time.Millisecond)
		err = core.DeleteNamespace(ctx, c.url, c.logged()...)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return errors.Join(err, c.with(ctx, func(ctx context.Context, bus *core.Bus) error { return bus.Purge(ctx, benchQueue) }))
	}
	return err
}

func printBench(cmd *cobra.Command, r bench.Result) error {
	out := cmd.OutOrStdout()
	if wantsJSON(cmd) {
		return screen.WriteJSON(out, r)
	}
	table := screen.NewTable("STAGE", "MSG/S", "MB/S", "P50", "P90", "P99", "P99.9", "MAX")
	row := func(name string, s *bench.Stage) {
		if s == nil {
			return
		}
		cells := []any{name, int64(s.PerSecond), fmt.Sprintf("%.1f", s.PerSecond*float64(r.Load.Size)/1e6)}
		for _, latency := range []time.Duration{s.P50, s.P90, s.P99, s.P999, s.Max} {
			cells = append(cells, fmt.Sprintf("%.2fms", latency.Seconds()*1000))
		}
		table.Row(cells...)
	}
	row("confirmed", r.Publish)
	row("delivered", r.Deliver)
	if err := table.Print(out); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "%s: %s of %d bytes, in calls of %d from %s; %d missing, %d repeated\n",
		r.Backend, counted(r.Load.Count, "message"), r.Load.Size, r.Load.Batch, counted(r.Load.Publishers, "publisher"), r.Missing, r.Repeats)
	return err
}
