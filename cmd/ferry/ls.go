package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "ls [NAME...]",
		Short:             "List queues, topics, groups and dead letters",
		Long:              "List the namespace, or the given names. A figure that the broker does not give is unknown (null in JSON).",
		ValidArgsFunction: completeName(is[core.Resource]),
		RunE: func(cmd *cobra.Command, args []string) error {
			resources, err := parseResources(args)
			if err != nil {
				return err
			}
			return withBus(cmd, func(ctx context.Context, bus *core.Bus) error {
				infos, err := inspect(ctx, bus, resources)
				if err != nil {
					return err
				}
				return printInfos(cmd, infos, "the namespace has no queues or topics")
			})
		},
	}
	addJSONFlag(cmd)
	return cmd
}

func parseResources(names []string) (resources []core.Resource, err error) {
	resources = make([]core.Resource, len(names))
	for i, name := range names {
		if resources[i], err = parseName(name, core.ParseResource); err != nil {
			return nil, err
		}
	}
	return resources, nil
}

// inspect describes the resources, or all if there are none.
func inspect(ctx context.Context, bus *core.Bus, resources []core.Resource) (infos []core.Info, err error) {
	if len(resources) == 0 {
		return bus.List(ctx)
	}
	infos = make([]core.Info, len(resources))
	for i, r := range resources {
		if infos[i], err = bus.Inspect(ctx, r); err != nil {
			return nil, err
		}
	}
	return infos, nil
}

type infoJSON struct {
	Name      string     `json:"name"`
	Backlog   core.Count `json:"backlog"`
	Consumers core.Count `json:"consumers"`
	Published core.Count `json:"published"`
	Shards    int        `json:"shards"`
	Created   time.Time  `json:"created,omitzero"`
	Subjects  []string   `json:"subjects,omitempty"`
	Where     string     `json:"where,omitempty"`
	Cursor    string     `json:"cursor,omitempty"`
}

func printInfos(cmd *cobra.Command, infos []core.Info, ifNone string) error {
	if wantsJSON(cmd) {
		rows := make([]infoJSON, len(infos))
		for n, i := range infos {
			rows[n] = infoJSON{i.Name, i.Backlog, i.Consumers, i.Published, i.Shards, i.Created.UTC(), i.Subjects, i.Where, i.Position.Cursor()}
		}
		return output(screen.WriteJSON(cmd.OutOrStdout(), rows...))
	}
	if len(infos) == 0 {
		notef(cmd, "%s", ifNone)
		return nil
	}
	table := screen.NewTable("NAME", "BACKLOG", "CONSUMERS", "PUBLISHED", "SHARDS", "FILTER")
	for _, i := range infos {
		backlog, consumers, filter := i.Backlog.String(), i.Consumers.String(), strings.Join(i.Subjects, " ")
		if is[core.Topic](i.Resource) {
			// Only its groups have these.
			backlog, consumers = "", ""
		}
		if i.Where != "" {
			filter = strings.TrimSpace(filter + " where " + i.Where)
		}
		table.Row(i.Name, backlog, consumers, i.Published, i.Shards, filter)
	}
	return output(table.Print(cmd.OutOrStdout()))
}
