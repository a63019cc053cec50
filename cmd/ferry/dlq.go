package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/jsonl"
	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

func newDlqCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "List, redrive or purge dead letters",
		Long:  "List, redrive or purge dead letters. A SOURCE is a queue or a group, with or without \"dead:\" before it.",
		// Without a Run, cobra would answer a mistyped subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{newDlqLsCommand(), newRedriveCommand(), newPurgeCommand()} {
		sub.ValidArgsFunction = completeName(is[core.Source])
		addJSONFlag(sub)
		cmd.AddCommand(sub)
	}
	return cmd
}

// withOrigin is withBus for a command about the dead letters of the named source.
func withOrigin(cmd *cobra.Command, name string, f func(ctx context.Context, bus *core.Bus, origin core.Source) error) error {
	r, err := parseName(strings.TrimPrefix(name, "dead:"), core.ParseResource)
	if err != nil {
		return err
	}
	if !is[core.Queue](r) && !isGroup(r) || isDeadLetters(r) {
		return usagef("only a queue or a group (topic:NAME:GROUP) has dead letters, not %s", core.NameOf(r))
	}
	return withBus(cmd, func(ctx context.Context, bus *core.Bus) error { return f(ctx, bus, r.(core.Source)) })
}

func newDlqLsCommand() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "ls [SOURCE]",
		Short: "Show a source's dead letters, or which sources have some",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 1 {
				return usagef("--count must be positive")
			}
			if len(args) == 0 {
				return withBus(cmd, func(ctx context.Context, bus *core.Bus) error {
					infos, err := bus.List(ctx)
					if err != nil {
						return err
					}
					infos = slices.DeleteFunc(infos, func(i core.Info) bool { return !isDeadLetters(i.Resource) || i.Backlog == 0 })
					return printInfos(cmd, infos, "no dead letters wait")
				})
			}
			return withOrigin(cmd, args[0], func(ctx context.Context, bus *core.Bus, origin core.Source) error {
				msgs, note, err := peek(ctx, bus, core.DeadLetters(origin), limit)
				if err == nil {
					err = printDeadLetters(cmd, msgs)
				}
				if err == nil {
					notef(cmd, "%s", note)
				}
				return err
			})
		},
	}
	cmd.Flags().IntVarP(&limit, "count", "n", defaultPeek, "show at most this many")
	return cmd
}

func printDeadLetters(cmd *cobra.Command, msgs []*core.Message) error {
	if wantsJSON(cmd) || len(msgs) == 0 {
		return printMessages(cmd, jsonl.Append, msgs...)
	}
	table := screen.NewTable("ID", "PUBLISHED", "KEY", "ATTEMPTS", "REASON", "BODY")
	for _, m := range msgs {
		letter, known := core.DeadLetterOf(m)
		var attempts any = letter.Attempts
		if !known {
			attempts = "unknown"
		}
		table.Row(m.ID, timeOf(m), screen.Shorten(m.Key, 30), attempts, screen.Shorten(letter.Reason, 80), screen.Shorten(string(m.Body), 40))
	}
	return output(table.Print(cmd.OutOrStdout()))
}

func newRedriveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive SOURCE [ID...]",
		Short: "Send dead letters back to their source: those with the IDs, or all",
		Args:  named("a queue or a group", cobra.ArbitraryArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withOrigin(cmd, args[0], func(ctx context.Context, bus *core.Bus, origin core.Source) error {
				ids, name := args[1:], core.NameOf(origin)
				if len(ids) == 0 {
					if _, err := confirmAll(cmd, bus, origin, "Send %s back to %s?"); err != nil {
						return err
					}
				}
				stop := screen.Progress(cmd.ErrOrStderr(), func() string { return "redriving" })
				n, err := bus.Redrive(ctx, origin, ids...)
				if stop(); err != nil {
					if n > 0 {
						notef(cmd, "sent %s back before that failed", counted(n, "dead letter"))
					}
					return err
				}
				return report(cmd, map[string]any{"redriven": n}, "sent %s back to %s", counted(n, "dead letter"), name)
			})
		},
	}
	addYesFlag(cmd)
	return cmd
}

func newPurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge SOURCE",
		Short: "Discard all of a source's dead letters",
		Args:  named("a queue or a group", cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withOrigin(cmd, args[0], func(ctx context.Context, bus *core.Bus, origin core.Source) error {
				n, err := confirmAll(cmd, bus, origin, "Discard %s of %s for good?")
				if err != nil {
					return err
				}
				stop := screen.Progress(cmd.ErrOrStderr(), func() string { return "purging" })
				err = bus.Purge(ctx, core.DeadLetters(origin))
				if stop(); err != nil {
					return err
				}
				return report(cmd, map[string]any{"purged": n}, "discarded %s of %s", counted(n, "dead letter"), core.NameOf(origin))
			})
		},
	}
	addYesFlag(cmd)
	return cmd
}

// confirmAll asks a question that takes the number of dead letters and their
// origin, and returns that number.
func confirmAll(cmd *cobra.Command, bus *core.Bus, origin core.Source, question string) (core.Count, error) {
	info, err := bus.Inspect(cmd.Context(), core.DeadLetters(origin))
	if err != nil {
		return 0, err
	}
	return info.Backlog, confirm(cmd, question, counted(info.Backlog, "dead letter"), core.NameOf(origin))
}
