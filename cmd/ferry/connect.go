package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/screen"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/config"
)

const defaultConfig = "ferry.yaml"

func addConnectionFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.String("url", "", "the broker's `URL`; prefer $FERRY_URL if it holds a password")
	flags.String("config", "", "a ferry.yaml `file` that names the broker")
	flags.Bool("verbose", false, "log what the connection does")
}

// withBus opens the bus that the user chose, runs f, and closes the bus, even
// after an interrupt. It declares nothing.
func withBus(cmd *cobra.Command, f func(ctx context.Context, bus *core.Bus) error) error {
	conn, err := connectionOf(cmd)
	if err != nil {
		return err
	}
	return conn.with(cmd.Context(), f)
}

// connection is the arguments of [core.Open]. Its URL may hold a secret.
type connection struct {
	url     string
	options []core.Option
	log     *slog.Logger
}

func (c connection) logged() []core.Option {
	return append([]core.Option{core.WithLogger(c.log)}, c.options...)
}

func (c connection) with(ctx context.Context, f func(context.Context, *core.Bus) error) error {
	bus, err := core.Open(ctx, c.url, c.logged()...)
	if err != nil {
		return err
	}
	err = f(ctx, bus)
	return errors.Join(err, bus.Close(context.WithoutCancel(ctx)))
}

// connectionOf picks among --url, --config, FERRY_URL and ./ferry.yaml.
func connectionOf(cmd *cobra.Command) (connection, error) {
	url, path := cmd.Flag("url"), cmd.Flag("config")
	if url.Changed || path.Changed {
		// An empty one is an unset shell variable, and must not fall back to another broker.
		return connectTo(cmd, url.Value.String(), path.Value.String())
	}
	env := os.Getenv("FERRY_URL")
	if _, err := os.Stat(defaultConfig); errors.Is(err, fs.ErrNotExist) {
		return connectTo(cmd, env, "")
	}
	file, err := connectTo(cmd, "", defaultConfig)
	// A file whose url is FERRY_URL adds credentials and a namespace to it.
	if err != nil || env == "" || file.url == env || strings.HasPrefix(file.url, env+"?") || strings.HasPrefix(file.url, env+"&") {
		return file, err
	}
	return connectTo(cmd, env, "")
}

// connectTo uses the URL, or the file if there is none.
func connectTo(cmd *cobra.Command, url, path string) (connection, error) {
	switch {
	case url != "":
		return connection{url, nil, loggerOf(cmd)}, nil
	case path == "":
		return connection{}, usagef("no broker is named: give --url or --config, set FERRY_URL, or write ./%s", defaultConfig)
	}
	cfg, err := loadConfig(path)
	if err != nil {
		return connection{}, err
	}
	url, options, err := cfg.Connection()
	return connection{url, options, loggerOf(cmd)}, err
}

func loadConfig(path string) (*config.Config, error) {
	cfg, err := config.Load(path)
	if err != nil {
		return nil, usagef("%w", err)
	}
	return cfg, nil
}

// loggerOf logs to standard error: warnings, or everything with --verbose.
func loggerOf(cmd *cobra.Command) *slog.Logger {
	level := slog.LevelWarn
	if verbose, _ := cmd.Flags().GetBool("verbose"); verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(screen.EscapingWriter(cmd.ErrOrStderr()), &slog.HandlerOptions{Level: level}))
}
