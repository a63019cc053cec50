package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
)

func newPlanCommand() *cobra.Command {
	var priorities bool
	cmd := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "List the broker objects and permissions that sources need",
		Long: `List what an operator must create for the given names, or else for all that
ferry.yaml names, to work with topology=verify. It connects, but creates nothing.`,
		Example: "  ferry plan --config ferry.yaml\n  ferry plan topic:orders:billing queue:jobs",
		RunE: func(cmd *cobra.Command, args []string) error {
			resources, err := plannedResources(cmd, args)
			if err != nil {
				return err
			}
			for i, r := range resources {
				if queue, ok := r.(core.Queue); ok && priorities && !isDeadLetters(r) {
					resources[i] = queue.WithPriorities()
				}
			}
			return withBus(cmd, func(_ context.Context, bus *core.Bus) error {
				objects, err := bus.Plan(resources...)
				if err != nil {
					return err
				}
				return printObjects(cmd, objects)
			})
		},
	}
	cmd.Flags().BoolVar(&priorities, "priorities", false, "plan each queue with priorities")
	addJSONFlag(cmd)
	return cmd
}

func plannedResources(cmd *cobra.Command, names []string) (resources []core.Resource, err error) {
	if len(names) > 0 {
		return parseResources(names)
	}
	path := cmp.Or(cmd.Flag("config").Value.String(), defaultConfig)
	cfg, err := loadConfig(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, usagef("%w\nplan needs names, or a file that has some", err)
	} else if err != nil {
		return nil, err
	}
	for _, source := range cfg.Sources() {
		resources = append(resources, source)
	}
	if len(resources) == 0 {
		return nil, usagef("%s has nothing under \"declare\" or \"routes\"; add some, or give names", path)
	}
	return resources, nil
}

func printObjects(cmd *cobra.Command, objects []core.Object) error {
	if wantsJSON(cmd) {
		return output(screen.WriteJSON(cmd.OutOrStdout(), objects...))
	}
	if len(objects) == 0 {
		notef(cmd, "this backend needs nothing created")
		return nil
	}
	table := screen.NewTable("KIND", "NAME", "PERMISSIONS", "SETTINGS")
	for _, o := range objects {
		table.Row(o.Kind, o.Name, o.Permissions, o.Settings)
	}
	return output(table.Print(cmd.OutOrStdout()))
}
