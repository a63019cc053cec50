package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/jsonl"
	"github.com/ferry/ferry/cmd/ferry/internal/pump"
	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

type pubCommand struct {
	messageFlags
	lines bool
}

func newPubCommand() *cobra.Command {
	var c pubCommand
	cmd := &cobra.Command{
		Use:   "pub DESTINATION [BODY...]",
		Short: "Publish messages",
		Long: `Publish each BODY, or a file, or else the JSON Lines on standard input, which
"ferry sub --json" writes. The flags fill in what a line leaves out.`,
		Example: `  ferry pub queue:jobs 'resize 42' --key user-7 -H tenant=acme
  ferry pub topic:orders --file order.json
  ferry pub queue:jobs < messages.jsonl`,
		Args:              named("a queue or a topic", cobra.ArbitraryArgs),
		ValidArgsFunction: completeName(is[core.Destination]),
		RunE:              c.run,
	}
	c.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.lines, "lines", false, "each line of standard input is a body, not JSON")
	flags.DurationVar(&c.delay, "delay", 0, "deliver no sooner than this")
	flags.DurationVar(&c.ttl, "ttl", 0, "expire this long after the message is due")
	flags.BoolVar(&c.high, "high", false, "overtake the backlog of a queue that has priorities")
	addJSONFlag(cmd)
	return cmd
}

func (c *pubCommand) run(cmd *cobra.Command, args []string) error {
	to, err := parseName(args[0], core.ParseDestination)
	if err != nil {
		return err
	}
	bodies := args[1:]
	streaming := len(bodies) == 0 && !cmd.Flags().Changed("file")
	switch err := c.check(bodies); {
	case err != nil:
		return err
	case c.lines && !streaming:
		return usagef("--lines reads standard input, so it takes no body or --file")
	case c.id != "" && (streaming || len(bodies) > 1):
		return usagef("--id is for one message; give each line its own \"id\"")
	case !streaming && len(bodies) == 0 && c.file == "":
		return usagef("--file is empty")
	}
	msgs, err := c.messages(cmd, bodies)
	if err != nil {
		return err
	}
	return withBus(cmd, func(ctx context.Context, bus *core.Bus) (err error) {
		published := int64(len(msgs))
		if streaming {
			published, err = c.stream(cmd, bus, to)
		} else {
			err = bus.Publish(ctx, to, msgs...)
		}
		if err != nil {
			return err
		}
		if bus.Backend() == "mem" {
			notef(cmd, "mem:// ends with this process; file: and ferry:// keep messages")
		}
		return report(cmd, map[string]any{"published": published}, "published %s to %s", counted(published, "message"), core.NameOf(to))
	})
}

func (c *pubCommand) stream(cmd *cobra.Command, bus *core.Bus, to core.Destination) (int64, error) {
	in := cmd.InOrStdin()
	lines := &pump.Lines{Bus: bus, To: to, Parse: c.parse}
	if isPipe(in) {
		// Ctrl-C reaches the whole pipeline, and "ferry sub" has acked what it wrote.
		lines.Grace = 2 * time.Second
	}
	if screen.IsTerminal(in) {
		notef(cmd, "type one message a line; Ctrl-D ends")
	} else {
		defer screen.Progress(cmd.ErrOrStderr(), func() string { return "published " + counted(lines.Published.Load(), "message") })()
	}
	err := lines.Run(cmd.Context(), in)
	if _, badLine := errors.AsType[*pump.LineError](err); badLine {
		err = usagef("%w", err)
	}
	return lines.Published.Load(), err
}

func (c *pubCommand) parse(text []byte) (*core.Message, error) {
	if c.lines {
		return c.fill(&core.Message{Body: bytes.Clone(text)}), nil
	}
	m, err := jsonl.Parse(text)
	if err != nil {
		return nil, err
	}
	return c.fill(m), nil
}

func isPipe(stream any) bool {
	f, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}
