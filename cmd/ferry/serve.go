package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/drivers/builtin/file"
	"github.com/ferry/ferry/drivers/builtin/server"
)

const (
	serveTokensVariable = "FERRY_SERVE_TOKENS"
	// lastGasp is how long a server whose store has stopped says so before it exits.
	lastGasp = 2 * time.Second
)

type serveFlags struct {
	server.Options
	tokenFile, cert, key, clientCA string
	consoleHosts                   []string
	drain                          time.Duration
}

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Run the built-in broker as a server, for ferry:// and plain HTTP",
		Long: "Run the built-in broker as a server, for ferry:// and plain HTTP.\n\n" +
			"Any address but loopback needs tokens, from --token-file or $" + serveTokensVariable + ":\n" +
			"a line of \"NAMESPACE TOKEN\" for each, with * for all namespaces. SIGTERM or Ctrl-C drains.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := serveFlags{Options: server.Options{Store: new(file.DefaultOptions())}}
	flags := cmd.Flags()
	flags.StringVar(&f.Dir, "data", "", "the `folder` of the store, which is created if it is absent")
	flags.StringVar(&f.Address, "listen", server.DefaultAddress, "the `address` to listen on; port 0 picks a free one")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` of tokens")
	flags.StringVar(&f.cert, "tls-cert", "", "a PEM `file` of the server's certificate, which turns TLS on")
	flags.StringVar(&f.key, "tls-key", "", "a PEM `file` of its key")
	flags.StringVar(&f.clientCA, "tls-client-ca", "", "a PEM `file` of authorities, one of which must have signed each client's certificate")
	flags.IntVar(&f.MaxRequest, "max-request", server.DefaultMaxRequest, "the `bytes` in one request; the largest body is 64 KiB less")
	flags.IntVar(&f.MaxInFlight, "max-in-flight", server.DefaultMaxInFlight, "the `bytes` that may be received and not yet stored")
	flags.IntVar(&f.MaxConnections, "max-connections", server.DefaultMaxConnections, "how many connections may be open")
	flags.DurationVar(&f.drain, "drain-timeout", 20*time.Second, "how long a shutdown waits for consumers")
	flags.DurationVar(&f.Store.Retention, "retention", f.Store.Retention, "how long a topic keeps messages for replay")
	flags.IntVar(&f.Store.RetentionBytes, "retention-bytes", f.Store.RetentionBytes, "the `bytes` that a topic keeps for replay")
	flags.IntVar(&f.Store.LiveBytes, "live-bytes", f.Store.LiveBytes, "the `bytes` that may wait for a live subscriber or an inbox")
	flags.StringSliceVar(&f.consoleHosts, "console-host", nil, "a `name` that the console answers to, besides localhost, IP addresses and that of --listen")
	_ = cmd.MarkFlagRequired("data") // It fails for an unknown flag.
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.load(cmd); err != nil {
			return err
		}
		return f.serve(cmd)
	}
	return cmd
}

func (f *serveFlags) load(cmd *cobra.Command) (err error) {
	switch {
	case cmd.Flag("url").Changed || cmd.Flag("config").Changed:
		return usagef("serve is a broker, and takes no --url or --config")
	case min(f.MaxRequest, f.MaxInFlight, f.MaxConnections) < 1 || f.drain < 0:
		return usagef("the --max flags must be positive, and --drain-timeout may not be negative")
	}
	f.Logger = loggerOf(cmd)
	if f.Tokens, err = f.loadTokens(cmd); err != nil {
		return err
	}
	f.TLS, err = f.loadTLS(cmd)
	return err
}

// loadTokens takes an empty flag or variable for a mistake, and not for a wish to have no tokens.
func (f *serveFlags) loadTokens(cmd *cobra.Command) ([]server.Token, error) {
	from := serveTokensVariable
	text, given := os.LookupEnv(from)
	if cmd.Flag("token-file").Changed {
		content, err := os.ReadFile(f.tokenFile)
		if err != nil {
			return nil, usagef("--token-file: %w", err)
		}
		text, from, given = string(content), f.tokenFile, true
	}
	if !given {
		return nil, nil
	}
	tokens, err := server.ParseTokens(text)
	if err != nil {
		return nil, usagef("%s: %w", from, err)
	}
	return tokens, nil
}

func (f *serveFlags) loadTLS(cmd *cobra.Command) (*tls.Config, error) {
	mutual := cmd.Flag("tls-client-ca").Changed
	if !cmd.Flag("tls-cert").Changed {
		if mutual {
			return nil, usagef("--tls-client-ca needs --tls-cert and --tls-key")
		}
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, usagef("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if !mutual {
		return config, nil
	}
	authorities, err := os.ReadFile(f.clientCA)
	if err != nil {
		return nil, usagef("--tls-client-ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, usagef("--tls-client-ca: %s holds no PEM certificate", f.clientCA)
	}
	return config, nil
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	ctx := cmd.Context()
	srv, err := server.Start(ctx, f.Options)
	if err != nil {
		return err
	}
	address, options := srv.Addr().(*net.TCPAddr), ""
	if f.TLS != nil {
		options = "?tls=true"
	} else if !address.IP.IsLoopback() {
		f.Logger.Warn("ferry: without TLS, tokens and messages cross the network in the clear")
	}
	link := f.mountConsole(srv)
	// A server goes on though nobody reads this.
	fmt.Fprintf(cmd.OutOrStdout(), "Serving ferry://%s%s\n", address, options)
	if link != "" {
		fmt.Fprintf(cmd.OutOrStdout(), "Console %s\n", link)
	}

	patience := f.drain
	select {
	case <-ctx.Done():
	case <-srv.Failed():
		time.Sleep(lastGasp)
		patience = time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return srv.Shutdown(ctx)
}
