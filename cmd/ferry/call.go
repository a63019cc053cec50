package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

type callCommand struct {
	messageFlags
	timeout time.Duration
	all     bool
}

func newCallCommand() *cobra.Command {
	var c callCommand
	cmd := &cobra.Command{
		Use:   "call DESTINATION [BODY]",
		Short: "Send a request and show its reply",
		Example: `  ferry call queue:prices '{"sku":"A-1"}'
  ferry call topic:health --all --timeout 2s`,
		Args:              named("a queue or a topic", cobra.MaximumNArgs(2)),
		ValidArgsFunction: completeName(is[core.Destination]),
		RunE:              c.run,
	}
	c.add(cmd)
	cmd.Flags().DurationVar(&c.timeout, "timeout", rpc.DefaultTimeout, "how long to wait")
	cmd.Flags().BoolVar(&c.all, "all", false, "show every reply that comes before the timeout")
	addFormatFlags(cmd, "write the reply's body byte for byte")
	return cmd
}

func (c *callCommand) run(cmd *cobra.Command, args []string) error {
	to, err := parseName(args[0], core.ParseDestination)
	if err != nil {
		return err
	}
	if err := c.check(args[1:]); err != nil {
		return err
	}
	if c.timeout <= 0 {
		return usagef("--timeout must be positive")
	}
	// With no body, the request is the empty one.
	requests, err := c.messages(cmd, append(args[1:], ""))
	if err != nil {
		return err
	}
	format := formatOf(cmd, appendEscapedBody, func(out []byte, m *core.Message) ([]byte, error) { return append(out, m.Body...), nil })
	return withBus(cmd, func(ctx context.Context, bus *core.Bus) error {
		client, err := rpc.NewClient(ctx, bus)
		if err != nil {
			return err
		}
		return errors.Join(c.call(cmd, client, to, requests[0], format), client.Close(context.WithoutCancel(ctx)))
	})
}

func (c *callCommand) call(cmd *cobra.Command, client *rpc.Client, to core.Destination, request *core.Message, format messageFormat) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	var failures []error
	replies := 0
	for reply, err := range client.Gather(ctx, to, request) {
		if failure, ok := errors.AsType[*rpc.Error](err); ok {
			text := screen.Escape(fmt.Sprintf("the server failed: %s: %s", failure.Code, failure.Message))
			failures = append(failures, codedError{exitNegative, errors.New(text)})
		} else if err != nil {
			return err
		} else if err := printMessages(cmd, format, reply); err != nil {
			return err
		}
		if replies++; !c.all {
			break
		}
	}
	if replies == 0 {
		return codedError{exitTimeout, fmt.Errorf("no reply from %s within %v", core.NameOf(to), c.timeout)}
	}
	return errors.Join(failures...)
}
