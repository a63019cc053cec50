// Services is the order pipeline as separate processes. Run each line in a
// terminal of its own, in any order after the first:
//
//	go run ./cmd/ferry serve --data /tmp/ferry-services
//	go run ./examples/services pricing
//	go run ./examples/services billing
//	go run ./examples/services shipping
//	go run ./examples/services shop
//
// The shop prices three orders by RPC and publishes them. A service that is down
// finds its orders waiting. FERRY_URL names another server, or another backend.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/all"
)

var services = map[string]func(context.Context, *core.Bus) error{
	"pricing": pricing, "billing": billing, "shipping": shipping, "shop": shop,
}

func main() {
	if len(os.Args) != 2 || services[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: services pricing|billing|shipping|shop")
		os.Exit(2)
	}
	if err := run(services[os.Args[1]]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func run(service func(context.Context, *core.Bus) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	bus, err := core.Open(ctx, cmp.Or(os.Getenv("FERRY_URL"), "ferry://127.0.0.1:7744"))
	if err != nil {
		return err
	}
	return errors.Join(service(ctx, bus), bus.Close(context.Background()))
}
