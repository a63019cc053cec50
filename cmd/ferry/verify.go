package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/middleware/outbox/outboxtest"
)

type verifyCommand struct {
	pattern  string
	list     bool
	parallel int
	timeout  time.Duration
}

func newVerifyCommand() *cobra.Command {
	var c verifyCommand
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that a broker keeps Ferry's contract",
		Long: `Run the conformance suite in scratch namespaces, print each rule's result, and
remove what it made or list what is left. The account must be able to create and
delete. Cases that would cut or restart the broker are not run.`,
		Example: "  ferry verify\n  ferry verify --run '^(order|retry)/'",
		Args:    cobra.NoArgs,
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&c.pattern, "run", "", "only the cases whose names match this `regexp`")
	flags.BoolVar(&c.list, "list", false, "list the cases, and run none")
	flags.IntVar(&c.parallel, "parallel", 8, "cases at once")
	flags.DurationVar(&c.timeout, "timeout", 90*time.Second, "the limit for one case")
	addJSONFlag(cmd)
	return cmd
}

func (c *verifyCommand) run(cmd *cobra.Command, _ []string) error {
	match, err := regexp.Compile(c.pattern)
	if err != nil {
		return usagef("--run: %w", err)
	}
	cases := slices.DeleteFunc(append(conformance.Cases(), outboxtest.Cases()...), func(c conformance.Case) bool { return !match.MatchString(c.Name) })
	switch {
	case len(cases) == 0:
		return usagef("no case matches %q; --list shows them", c.pattern)
	case c.parallel < 1 || c.timeout <= 0:
		return usagef("--parallel and --timeout must be positive")
	case c.list:
		return listCases(cmd, cases)
	}
	conn, err := connectionOf(cmd)
	if err != nil {
		return err
	}
	// Each case keeps its own log, and shows it if it fails.
	target := conformance.Target{URL: conn.url, Options: conn.options, Parallel: c.parallel, Timeout: c.timeout, Extra: outboxtest.Cases()}
	if rest, ok := strings.CutPrefix(conn.url, "mem://"); ok && (rest == "" || rest[0] == '?') {
		// The cases open several buses, which share a broker only if it has a name.
		target.URL = "mem://" + core.NewID() + rest
	}

	var done, failed atomic.Int64
	stop := screen.Progress(cmd.ErrOrStderr(), func() string {
		if cmd.Context().Err() != nil {
			return "cleaning up"
		}
		return fmt.Sprintf("%d of %d cases, %d failed", done.Load(), len(cases), failed.Load())
	})
	outcome, err := conformance.Run(cmd.Context(), target, conformance.RunOptions{Match: match, Progress: func(_, _ int, last conformance.Result) {
		if done.Add(1); last.Status == conformance.Failed {
			failed.Add(1)
		}
	}})
	stop()
	if len(outcome.Results) == 0 {
		return err
	}
	if n := len(outcome.With(conformance.Failed)); err == nil && n > 0 {
		err = codedError{exitNegative, fmt.Errorf("%s failed; --json includes the logs", counted(n, "case"))}
	} else if err == nil && len(outcome.With(conformance.Passed)) == 0 {
		err = errors.New("no case could be run")
	}
	return errors.Join(err, output(printReport(cmd, outcome)))
}

func listCases(cmd *cobra.Command, cases []conformance.Case) error {
	table := screen.NewTable("CASE", "RULES")
	rows := make([]map[string]any, len(cases))
	for i, c := range cases {
		table.Row(c.Name, strings.Trim(fmt.Sprint(c.Rules), "[]"))
		rows[i] = map[string]any{"case": c.Name, "rules": c.Rules}
	}
	if wantsJSON(cmd) {
		return output(screen.WriteJSON(cmd.OutOrStdout(), rows...))
	}
	return output(table.Print(cmd.OutOrStdout()))
}

func printReport(cmd *cobra.Command, r conformance.Report) error {
	if wantsJSON(cmd) {
		return screen.WriteJSON(cmd.OutOrStdout(), struct {
			conformance.Report
			Rules []conformance.RuleResult `json:"rules"`
			Left  []core.Object            `json:"left"`
		}{r, r.Rules(), append([]core.Object{}, r.Left()...)})
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		return err
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), screen.EscapeLines(text.String()))
	return err
}
