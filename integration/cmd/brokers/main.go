// Command brokers starts and removes the test brokers on loopback.
//
//	brokers up [NAME...]    start them, leave them running and print their URLs
//	brokers down [NAME...]  remove them and their data
//
// With no name it acts on all of them.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	tclog "github.com/testcontainers/testcontainers-go/log"

	"github.com/ferry/ferry/integration/brokers"
)

func main() {
	if len(os.Args) < 2 || os.Args[1] != "up" && os.Args[1] != "down" {
		fmt.Fprintf(os.Stderr, "usage: brokers up|down [%s]...\n", strings.Join(brokers.Names(), "|"))
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(verb string, names []string) error {
	// Ryuk would remove the containers when this process exits.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return err
	}
	tclog.SetDefault(log.New(io.Discard, "", 0)) // Its progress lines would bury the URLs.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if len(names) == 0 {
		names = brokers.Names()
	}
	for _, name := range names {
		if verb == "down" {
			if err := brokers.Down(ctx, name); err != nil {
				return err
			}
			continue
		}
		url, err := brokers.Up(ctx, name)
		if err != nil {
			return err
		}
		fmt.Printf("%-9s %s\n", name, url)
	}
	return nil
}
