package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/jsonl"
	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

func addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("json", false, "write JSON, one object a line")
}

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json")
	return wanted
}

// notef tells the user something on standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), screen.Escape(fmt.Sprintf(format, args...)))
}

// report writes a command's outcome: the value for --json, or else the sentence.
func report(cmd *cobra.Command, value map[string]any, format string, args ...any) error {
	if wantsJSON(cmd) {
		return output(screen.WriteJSON(cmd.OutOrStdout(), value))
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), screen.Escape(fmt.Sprintf(format, args...)))
	return output(err)
}

// counted writes a number of things, such as "1 message".
func counted[N int | int64 | core.Count](n N, thing string) string {
	switch {
	case n < 0:
		return "an unknown number of " + thing + "s"
	case n == 1:
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// A messageFormat appends a message's text to out.
type messageFormat func(out []byte, m *core.Message) ([]byte, error)

func addFormatFlags(cmd *cobra.Command, rawUsage string) {
	addJSONFlag(cmd)
	cmd.Flags().Bool("raw", false, rawUsage+" (escaped on a terminal)")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
}

// formatOf picks JSON, or the command's own raw or plain format.
func formatOf(cmd *cobra.Command, plain, raw messageFormat) messageFormat {
	switch wantsRaw, _ := cmd.Flags().GetBool("raw"); {
	case wantsJSON(cmd):
		return jsonl.Append
	case wantsRaw && screen.IsTerminal(cmd.OutOrStdout()):
		return appendEscapedBody
	case wantsRaw:
		return raw
	}
	return plain
}

func appendEscapedBody(out []byte, m *core.Message) ([]byte, error) {
	return append(append(out, screen.EscapeLines(strings.TrimSuffix(string(m.Body), "\n"))...), '\n'), nil
}

// appendSummary writes a message on one line: its time, ID, fields, headers and body.
func appendSummary(out []byte, m *core.Message) ([]byte, error) {
	field := func(name, value string) {
		if value != "" {
			out = append(append(append(append(out, ' '), screen.Escape(name)...), '='), screen.Escape(value)...)
		}
	}
	out = append(out, timeOf(m)...)
	field("id", m.ID)
	field("key", m.Key)
	field("subject", m.Subject)
	field("correlation_id", m.CorrelationID)
	field("reply_to", m.ReplyTo)
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		field(name, m.Headers[name])
	}
	return append(append(append(out, "  "...), screen.Escape(string(m.Body))...), '\n'), nil
}

func timeOf(m *core.Message) string {
	if m.Time.IsZero() {
		return "unknown"
	}
	return m.Time.Format(timeLayout)
}

func printMessages(cmd *cobra.Command, format messageFormat, msgs ...*core.Message) (err error) {
	var out []byte
	for i, m := range msgs {
		if out, err = format(out, m); err != nil {
			return err
		}
		if len(out) >= 64<<10 || i == len(msgs)-1 {
			if _, err := cmd.OutOrStdout().Write(out); err != nil {
				return output(err)
			}
			out = out[:0]
		}
	}
	return nil
}
