package rpc_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

func ExampleMethod() {
	ctx := context.Background()
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	prices := core.Queue("prices")
	price := rpc.Method[string, int]{To: prices}
	router := core.NewRouter(bus)
	router.Handle(prices, price.Serve(bus, func(_ context.Context, item string) (int, error) {
		if item != "tea" {
			return 0, rpc.Errorf("not_found", "no price for %s", item)
		}
		return 350, nil
	}))
	if err := router.Start(ctx); err != nil {
		log.Fatal(err)
	}

	client, err := rpc.NewClient(ctx, bus)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(ctx)
	fmt.Println(price.Call(ctx, client, "tea"))
	fmt.Println(price.Call(ctx, client, "gold"))
	// Output:
	// 350 <nil>
	// 0 rpc: not_found: no price for gold
}

func ExampleMethod_Gather() {
	ctx := context.Background()
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	quotes := core.Topic("quotes")
	quote := rpc.Method[int, int]{To: quotes}
	router := core.NewRouter(bus)
	for carrier, rate := range map[string]int{"air": 9, "sea": 2} {
		router.Handle(quotes.Group(carrier), quote.Serve(bus, func(_ context.Context, kilos int) (int, error) {
			return kilos * rate, nil
		}))
	}
	if err := router.Start(ctx); err != nil {
		log.Fatal(err)
	}

	client, err := rpc.NewClient(ctx, bus)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(ctx)
	var offers []int
	for offer, err := range quote.Gather(ctx, client, 10) {
		if err != nil {
			log.Fatal(err)
		}
		if offers = append(offers, offer); len(offers) == 2 {
			break
		}
	}
	fmt.Println("best:", slices.Min(offers))
	// Output: best: 20
}
