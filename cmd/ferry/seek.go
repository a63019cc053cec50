package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/jsonl"
	"github.com/ferry/ferry/core"
)

type seekCommand struct {
	earliest   bool
	at, cursor string
	ago        time.Duration
}

func newSeekCommand() *cobra.Command {
	var c seekCommand
	cmd := &cobra.Command{
		Use:   "seek GROUP",
		Short: "Move a group back or forward in its topic",
		Long:  "Move a group that has no members. Going back repeats messages, and going forward skips them.",
		Example: `  ferry seek topic:orders:billing --ago 2h
  ferry seek topic:orders:billing --time 2026-01-31T09:30:00Z`,
		Args:              named("a group, as in topic:orders:billing", cobra.ExactArgs(1)),
		ValidArgsFunction: completeName(isGroup),
		RunE:              c.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&c.earliest, "earliest", false, "to the oldest message that is kept")
	flags.StringVar(&c.at, "time", "", "to the first message stored at or after this RFC 3339 `time`")
	flags.DurationVar(&c.ago, "ago", 0, "to this long before now; 0s skips the backlog")
	flags.StringVar(&c.cursor, "cursor", "", "to a `cursor` from \"ferry ls --json\" or an earlier seek")
	cmd.MarkFlagsOneRequired("earliest", "time", "ago", "cursor")
	cmd.MarkFlagsMutuallyExclusive("earliest", "time", "ago", "cursor")
	addYesFlag(cmd)
	addJSONFlag(cmd)
	return cmd
}

func (c *seekCommand) position(cmd *cobra.Command) (to core.Position, words string, err error) {
	at := time.Now().Add(-c.ago)
	switch {
	case c.earliest:
		return core.Earliest(), "the earliest message", nil
	case c.cursor != "":
		return core.AtCursor(c.cursor), "cursor " + c.cursor, nil
	case cmd.Flags().Changed("time"):
		if at, err = jsonl.ParseTime(c.at); err != nil {
			return to, "", usagef("--time is %w", err)
		}
	case !cmd.Flags().Changed("ago") || c.ago < 0:
		return to, "", usagef("give --earliest, a --time, a --cursor, or an --ago that is not negative")
	}
	return core.AtTime(at), at.Format(timeLayout), nil
}

func (c *seekCommand) run(cmd *cobra.Command, args []string) error {
	r, err := parseName(args[0], core.ParseResource)
	if err != nil {
		return err
	}
	if !isGroup(r) {
		return usagef("only a group can be moved: name one, as in topic:NAME:GROUP")
	}
	to, words, err := c.position(cmd)
	if err != nil {
		return err
	}
	return withBus(cmd, func(ctx context.Context, bus *core.Bus) error {
		if !bus.Capabilities().Replay {
			return usagef("%s:// keeps no history, so it cannot move a group", bus.Backend())
		}
		before, err := bus.Inspect(ctx, r)
		if err != nil {
			return err
		}
		if err := confirm(cmd, "Move %s, with %s waiting, to %s?", before.Name, counted(before.Backlog, "message"), words); err != nil {
			return err
		}
		if err := bus.Seek(ctx, r.(core.Source), to); err != nil {
			return err
		}
		after, err := bus.Inspect(ctx, r)
		if err != nil {
			return err
		}
		previous := before.Position.Cursor()
		return report(cmd, map[string]any{"backlog": after.Backlog, "cursor": after.Position.Cursor(), "previous_cursor": previous},
			"moved %s, which now has %s waiting; it was at --cursor '%s'", after.Name, counted(after.Backlog, "message"), previous)
	})
}
