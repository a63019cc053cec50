package main

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ferry",
		Short: "Publish, inspect and mend messages on any broker",
		Long: "Publish, inspect and mend messages on any broker.\n\n" +
			"The broker comes from --url, --config, $FERRY_URL or ./ferry.yaml, in that order.\n\n" +
			"Names:\n" + nameForms + "\n\nExit codes:\n" + exitCodes,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	addConnectionFlags(root)
	root.AddCommand(
		newPubCommand(),
		newSubCommand(),
		newCallCommand(),
		newLsCommand(),
		newSeekCommand(),
		newDlqCommand(),
		newPlanCommand(),
		newVerifyCommand(),
		newBenchCommand(),
		newBridgeCommand(),
		newConsoleCommand(),
		newServeCommand(),
	)
	return root
}

// run is the whole program. It returns the exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before this hook has passed is a mistake on the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		err := cmd.ValidateFlagGroups()
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !started {
		err = usagef("%w\nSee '%s --help'.", err, cmd.CommandPath())
	}
	code := exitCodeOf(err)
	if code != exitClosedPipe {
		fmt.Fprintln(stderr, "ferry:", describe(err, args))
	}
	return code
}
