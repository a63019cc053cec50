package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

const nameForms = `  queue:jobs             a queue
  topic:orders           a topic
  topic:orders:billing   a group of a topic
  live:orders            a topic's live feed
  dead:queue:jobs        the dead letters of a queue or group
  attached-queue:NAME, attached-topic:NAME[:GROUP]   the broker's own names`

// parseName is one of core's parsers, with advice for a name that has no kind.
func parseName[R core.Resource](text string, parse func(string) (R, error)) (r R, err error) {
	kind, _, found := strings.Cut(strings.TrimPrefix(text, "attached-"), ":")
	switch {
	case strings.Contains(text, "://"):
		return r, usagef("a URL goes after --url; here a name is needed:\n%s", nameForms)
	case !found || !strings.Contains(" queue topic live dead reply ", " "+kind+" "):
		return r, usagef("%q does not say what it is; write it in one of these forms:\n%s", text, nameForms)
	}
	return parse(text)
}

// topicOf returns the topic of a group or a live source.
func topicOf(from core.Source) (core.Topic, bool) {
	if _, isQueue := from.(core.Queue); isQueue {
		return "", false
	}
	kind, rest, _ := strings.Cut(core.NameOf(from), ":")
	name, _, _ := strings.Cut(rest, ":")
	r, _ := core.ParseResource(strings.Replace(kind, "live", "topic", 1) + ":" + name)
	topic, ok := r.(core.Topic)
	return topic, ok
}

func isGroup(r core.Resource) bool {
	from, ok := r.(core.Source)
	if !ok {
		return false
	}
	topic, ok := topicOf(from)
	return ok && from != topic.Live()
}

func is[R core.Resource](r core.Resource) bool {
	_, ok := r.(R)
	return ok
}

func isDeadLetters(r core.Resource) bool { return strings.HasPrefix(core.NameOf(r), "dead:") }

func isAttached(r core.Resource) bool { return strings.HasPrefix(core.NameOf(r), "attached-") }

// completeName completes a first argument with the broker's names that fit.
func completeName(fits func(core.Resource) bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		conn, err := connectionOf(cmd)
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		// A shell has nowhere to show an error.
		_ = conn.with(ctx, func(ctx context.Context, bus *core.Bus) error {
			infos, err := bus.List(ctx)
			for _, info := range infos {
				if fits(info.Resource) && strings.HasPrefix(info.Name, prefix) {
					names = append(names, screen.Escape(info.Name))
				}
			}
			return err
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// named wants a first argument, says what that is if it is absent, and then applies more.
func named(what string, more cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usagef("name %s", what)
		}
		return more(cmd, args)
	}
}
