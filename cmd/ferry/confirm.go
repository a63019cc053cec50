package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
)

func addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "do not ask first")
}

// confirm returns nil if the user agrees, or gave --yes.
func confirm(cmd *cobra.Command, format string, args ...any) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	question := screen.Escape(fmt.Sprintf(format, args...))
	if !screen.IsTerminal(cmd.InOrStdin()) || !screen.IsTerminal(cmd.ErrOrStderr()) {
		return usagef("%s\nThere is no terminal to ask on, so nothing was changed; --yes goes ahead.", question)
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
		return errors.New("nothing was changed")
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
		return fmt.Errorf("%w; nothing was changed", cmd.Context().Err())
	}
}
