package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/console"
	"github.com/ferry/ferry/core"
)

const (
	consoleTokenVariable = "FERRY_CONSOLE_TOKEN"
	consoleTokenMinimum  = 16
)

func newConsoleCommand() *cobra.Command {
	var listen, tokenFile string
	var hosts []string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console",
		Long: "Serve the web console: backlogs and rates, a live tail, dead letters, and test messages.\n\n" +
			"On loopback it makes a fresh token, and prints a link that carries it. Any other address\n" +
			"needs a token from --token-file or $" + consoleTokenVariable + ", and a proxy for TLS.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:7480", "the `address` to listen on; port 0 picks a free one")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "a `file` that holds the token")
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a `name` to answer to, besides localhost, IP addresses and that of --listen")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		address, err := net.ResolveTCPAddr("tcp", listen)
		if err != nil {
			return usagef("--listen: %w", err)
		}
		token, err := consoleTokenOf(tokenFile)
		if err != nil {
			return err
		}
		// A token that the user chose is never printed.
		fragment := ""
		if token == "" {
			if !address.IP.IsLoopback() {
				return usagef("%q is not a loopback address, so it needs a token: give --token-file or set %s", listen, consoleTokenVariable)
			}
			token = rand.Text()
			fragment = "token=" + token
		}
		return withBus(cmd, func(ctx context.Context, bus *core.Bus) error {
			listener, err := net.ListenTCP("tcp", address)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			defer listener.Close()
			host, _, _ := net.SplitHostPort(listen)
			port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
			link := url.URL{Scheme: "http", Host: net.JoinHostPort(cmp.Or(host, "localhost"), port), Path: "/", Fragment: fragment}
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), link.String()); err != nil {
				return output(err)
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "Open that link in a browser. Ctrl-C stops the console.")
			return runConsole(ctx, listener, console.New(bus, console.Options{Token: token, Hosts: append(hosts, link.Host)}), bus.Logger())
		})
	}
	return cmd
}

// consoleTokenOf returns the user's token, or "" if there is none.
func consoleTokenOf(file string) (string, error) {
	token, from := os.Getenv(consoleTokenVariable), consoleTokenVariable
	if file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return "", usagef("--token-file: %w", err)
		}
		token, from = strings.TrimSpace(string(content)), file
	} else if token == "" {
		return "", nil
	}
	if len(token) < consoleTokenMinimum || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", usagef("the token in %s must be at least %d characters of ASCII, with no spaces", from, consoleTokenMinimum)
	}
	return token, nil
}

// runConsole serves until ctx ends, which ends the requests too: a live tail would not finish by itself.
func runConsole(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
