// Command ferry publishes, inspects and mends messages on any of Ferry's backends.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/ferry/ferry/drivers/all"
)

func main() {
	// A closed pipe must be an error from Write, so that a subscription can leave in order.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal drains, and the second kills.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
