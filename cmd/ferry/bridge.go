package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/bridge"
	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

type bridgeCommand struct {
	limits        limitFlags
	toURL, toFile string

	sameURL bool
	from    core.Source
	to      core.Destination
	// keeper is the queue or group that keeps the messages on the target. It is
	// nil if a topic was named.
	keeper core.Source
}

func newBridgeCommand() *cobra.Command {
	var c bridgeCommand
	cmd := &cobra.Command{
		Use:   "bridge SOURCE [DESTINATION]",
		Short: "Move a queue's or group's messages to another broker",
		Long: `Move messages to the broker that --to, --to-config or $FERRY_TO_URL names, with
their IDs, fields and key order. A message is acked only after the target has
confirmed it, so a bridge that is killed loses nothing, and may repeat some.

DESTINATION is the source's own name unless it is given. A group there is created,
and the messages go to its topic: every group of that topic gets them.`,
		Example:           "  ferry bridge queue:jobs --to kafka://kafka-1:9092 --idle 10s",
		Args:              named("a queue or a group", cobra.MaximumNArgs(2)),
		ValidArgsFunction: completeName(is[core.Source]),
		RunE:              c.run,
	}
	cmd.Flags().StringVar(&c.toURL, "to", "", "the target's `URL`; prefer $FERRY_TO_URL if it holds a password")
	cmd.Flags().StringVar(&c.toFile, "to-config", "", "a ferry.yaml `file` that names the target")
	cmd.MarkFlagsMutuallyExclusive("to", "to-config")
	c.limits.add(cmd, "stop after this many messages")
	addYesFlag(cmd)
	addJSONFlag(cmd)
	return cmd
}

func (c *bridgeCommand) parse(args []string) (err error) {
	if c.from, err = parseName(args[0], core.ParseSource); err != nil {
		return err
	}
	if !is[core.Queue](c.from) && !isGroup(c.from) {
		return usagef("a live source can miss messages; bridge a queue or a group")
	}
	r, err := parseName(args[len(args)-1], core.ParseResource)
	switch {
	case err != nil:
		return err
	case is[core.Topic](r):
		c.to = r.(core.Topic)
	case is[core.Queue](r) || isGroup(r):
		c.keeper = r.(core.Source)
		c.to = destinationOf(c.keeper)
	default:
		return usagef("the destination must be a queue, a topic or a group")
	}
	return nil
}

// destinationOf returns what feeds a queue or a group.
func destinationOf(from core.Source) core.Destination {
	if topic, ok := topicOf(from); ok {
		return topic
	}
	return from.(core.Queue)
}

func (c *bridgeCommand) run(cmd *cobra.Command, args []string) error {
	if err := errors.Join(c.parse(args), c.limits.check(cmd)); err != nil {
		return err
	}
	if !cmd.Flags().Changed("to") && !cmd.Flags().Changed("to-config") {
		c.toURL = os.Getenv("FERRY_TO_URL")
	}
	if c.toURL == "" && c.toFile == "" {
		return usagef("no target is named: give --to or --to-config, or set FERRY_TO_URL")
	}
	there, err := connectTo(cmd, c.toURL, c.toFile)
	if err != nil {
		return err
	}
	here, err := connectionOf(cmd)
	if err != nil {
		return err
	}
	c.sameURL = here.url == there.url
	return here.with(cmd.Context(), func(ctx context.Context, source *core.Bus) error {
		opened := false
		err := there.with(ctx, func(_ context.Context, target *core.Bus) error {
			opened = true
			return c.move(cmd, source, target)
		})
		if err != nil && !opened {
			return fmt.Errorf("the target: %w", err)
		}
		return err
	})
}

func (c *bridgeCommand) move(cmd *cobra.Command, source, target *core.Bus) error {
	ctx := cmd.Context()
	info, err := source.Inspect(ctx, c.from)
	if err != nil {
		return err
	}
	if err := c.checkTarget(ctx, source, target); err != nil {
		return err
	}
	route := fmt.Sprintf("from %s on %s:// to %s on %s://", info.Name, source.Backend(), core.NameOf(c.to), target.Backend())
	if err := confirm(cmd, "Move messages (%v waiting) %s?", info.Backlog, route); err != nil {
		return err
	}
	if c.keeper != nil {
		if err := target.Declare(ctx, c.keeper); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
	}
	options := c.limits.options(cmd)
	if isGroup(c.from) {
		options = append(options, core.StoredFilter())
	}
	sub, err := source.Subscribe(ctx, c.from, options...)
	if err != nil {
		return err
	}

	notef(cmd, "moving messages %s", route)
	b := &bridge.Bridge{Target: target, To: c.to}
	status := func() string { return "moved " + counted(b.Moved.Load(), "message") }
	stop := screen.Progress(cmd.ErrOrStderr(), status)
	err = b.Run(ctx, sub, c.limits.Limits)
	stop()
	if n := sub.Stats().DeadLettered; n > 0 {
		notef(cmd, "%s had expired or could not be read; see %s", counted(n, "message"), core.NameOf(core.DeadLetters(c.from)))
	}
	if left, inspectErr := source.Inspect(ctx, c.from); inspectErr == nil && left.Backlog > 0 {
		notef(cmd, "%s still has %s, counting delayed ones and retries", left.Name, counted(left.Backlog, "message"))
	}
	return errors.Join(err, report(cmd, map[string]any{"moved": b.Moved.Load()}, "%s", status()))
}

// checkTarget refuses a bridge that would lose its messages, or feed itself.
func (c *bridgeCommand) checkTarget(ctx context.Context, source, target *core.Bus) error {
	if target.Backend() == "mem" && source.Backend() != "mem" {
		return usagef("mem:// ends with this process, so the messages would be lost")
	}
	infos, err := target.List(ctx)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	feeds := func(i core.Info) bool { return isGroup(i.Resource) && destinationOf(i.Resource.(core.Source)) == c.to }
	if c.keeper == nil && !isAttached(c.to) && !slices.ContainsFunc(infos, feeds) {
		return usagef("%s has no group on the target, so the messages would be lost; name one, as in %[1]s:GROUP", core.NameOf(c.to))
	}
	if c.to != destinationOf(c.from) {
		return nil
	}
	// Two URLs can spell one broker, but two catalogs will hardly share a time of creation.
	here, err := source.Inspect(ctx, c.from)
	same := func(i core.Info) bool { return i.Resource == c.from && i.Created.Equal(here.Created) }
	if c.sameURL || slices.ContainsFunc(infos, same) {
		return usagef("%s would be fed with its own messages; name another broker or destination", core.NameOf(c.from))
	}
	return err
}
