// Command rpc calls a typed method over a queue, and gets a reply or a coded error.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/rpc"
)

const prices = core.Queue("prices")

type item struct{ SKU string }

type quote struct{ Cents int }

// The server and its callers share this declaration.
var price = rpc.Method[item, quote]{To: prices}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer bus.Close(ctx)

	router := core.NewRouter(bus)
	router.Handle(prices, price.Serve(bus, func(_ context.Context, it item) (quote, error) {
		if it.SKU != "tea" {
			return quote{}, rpc.Errorf("not_found", "no price for %s", it.SKU)
		}
		return quote{Cents: 350}, nil
	}))
	if err := router.Start(ctx); err != nil {
		return err
	}

	client, err := rpc.NewClient(ctx, bus)
	if err != nil {
		return err
	}
	defer client.Close(ctx)
	for _, sku := range []string{"tea", "gold"} {
		switch q, err := price.Call(ctx, client, item{sku}); {
		case err == nil:
			fmt.Println(sku, "costs", q.Cents, "cents")
		case rpc.CodeOf(err) == "not_found":
			fmt.Println(sku, "is not for sale")
		default:
			return err
		}
	}
	return nil
}
