package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/pump"
	"github.com/ferry/ferry/core"
)

// defaultPeek bounds a look at a queue, all of which is held in memory.
const defaultPeek = 100

type subCommand struct {
	limits          limitFlags
	consume, create bool
	subjects        []string
	where           string
}

func newSubCommand() *cobra.Command {
	var c subCommand
	cmd := &cobra.Command{
		Use:   "sub SOURCE",
		Short: "Show the messages of a topic, queue or group",
		Long: `Show messages. What happens to them depends on the source:

  topic:orders           watches it live, and takes nothing from any group
  queue:jobs, dead:...   shows what waits, and takes nothing without --consume
  topic:orders:billing   joins the group, and consumes

A consumed message is acked only after it was written out.`,
		Example: `  ferry sub topic:orders --subject 'eu.#'
  ferry sub queue:jobs --consume --idle 2s --json > jobs.jsonl`,
		Args:              named("a topic, a queue or a group", cobra.ExactArgs(1)),
		ValidArgsFunction: completeName(is[core.Resource]),
		RunE:              c.run,
	}
	c.limits.add(cmd, fmt.Sprintf("stop after this many messages (%d for a look at a queue)", defaultPeek))
	flags := cmd.Flags()
	flags.BoolVar(&c.consume, "consume", false, "take a queue's messages off it, and wait for more")
	flags.BoolVar(&c.create, "create", false, "create the group or the consumed queue if it does not exist")
	flags.StringArrayVarP(&c.subjects, "subject", "s", nil, "only subjects that match this `pattern`; may be repeated")
	flags.StringVar(&c.where, "where", "", "only messages whose headers match this `selector`")
	addFormatFlags(cmd, "write only the bodies, each with a line break")
	return cmd
}

func (c *subCommand) run(cmd *cobra.Command, args []string) error {
	from, err := parseName(args[0], parseWatched)
	if err != nil {
		return err
	}
	queue, isQueue := from.(core.Queue)
	peeking := isQueue && !c.consume
	switch err := c.limits.check(cmd); {
	case err != nil:
		return err
	case isQueue && c.filtered():
		return usagef("--subject and --where are for a topic or a group")
	case c.consume && !isQueue && !isGroup(from):
		return usagef("a topic is consumed through a group: name one, as in topic:NAME:GROUP")
	case peeking && (c.create || c.limits.Idle > 0):
		return usagef("--create and --idle need --consume on a queue")
	}
	format := formatOf(cmd, appendSummary, func(out []byte, m *core.Message) ([]byte, error) {
		return append(append(out, m.Body...), '\n'), nil
	})
	return withBus(cmd, func(ctx context.Context, bus *core.Bus) error {
		if !peeking {
			return c.follow(cmd, bus, from, format)
		}
		msgs, note, err := peek(ctx, bus, queue, cmp.Or(c.limits.Count, defaultPeek))
		if err == nil {
			err = printMessages(cmd, format, msgs...)
		}
		if err == nil {
			notef(cmd, "%s; none was consumed (--consume takes them)", note)
		}
		return err
	})
}

func (c *subCommand) filtered() bool { return len(c.subjects) > 0 || c.where != "" }

// parseWatched reads a topic as its live source.
func parseWatched(text string) (core.Source, error) {
	r, _ := core.ParseResource(text)
	if topic, ok := r.(core.Topic); ok {
		return topic.Live(), nil
	}
	return core.ParseSource(text)
}

// peek returns waiting messages, and a note that says whether they are all.
func peek(ctx context.Context, bus *core.Bus, queue core.Queue, limit int) (msgs []*core.Message, note string, err error) {
	if msgs, err = bus.Peek(ctx, queue, max(limit, limit+1)); len(msgs) > limit {
		return msgs[:limit], "showed the first " + counted(limit, "message") + " (--count shows more)", err
	}
	return msgs, "showed " + counted(len(msgs), "waiting message"), err
}

func (c *subCommand) follow(cmd *cobra.Command, bus *core.Bus, from core.Source, format messageFormat) error {
	ctx, durable := cmd.Context(), is[core.Queue](from) || isGroup(from)
	// A mistyped group would keep every message of its topic from now on.
	if durable && !c.create {
		if _, err := bus.Inspect(ctx, from); errors.Is(err, core.ErrNotFound) {
			return fmt.Errorf("%w; --create creates it", err)
		} else if err != nil {
			return err
		}
	}
	options := c.limits.options(cmd)
	if c.filtered() {
		options = append(options, core.Subjects(c.subjects...), core.Where(c.where))
	} else if isGroup(from) {
		options = append(options, core.StoredFilter())
	}
	sub, err := bus.Subscribe(ctx, from, options...)
	if err != nil {
		return err
	}
	if durable {
		notef(cmd, "consuming %s", core.NameOf(from))
	} else {
		notef(cmd, "watching %s", core.NameOf(from))
	}
	return pump.Consume(ctx, sub, c.limits.Limits, func(ctx context.Context, batch []*core.Delivery) error {
		msgs := make([]*core.Message, len(batch))
		for i, d := range batch {
			msgs[i] = d.Message
		}
		err := printMessages(cmd, format, msgs...)
		if err == nil && durable {
			err = output(pump.AwaitRead(ctx, cmd.OutOrStdout()))
		}
		if err != nil {
			return err
		}
		for _, d := range batch {
			d.Ack()
		}
		return nil
	})
}
