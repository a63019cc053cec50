package main

import (
	"context"
	"fmt"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/rpc"
)

// What the services share.
const (
	quotes = core.Queue("quotes")
	orders = core.Topic("orders")
)

var (
	quote          = rpc.Method[[]string, int]{To: quotes}
	toBill, toShip = orders.Group("billing"), orders.Group("shipping")
)

type order struct {
	ID, Customer string
	Items        []string
	Cents        int
}

// handle runs until ctx ends, and then finishes the work in hand.
func handle(ctx context.Context, bus *core.Bus, from core.Source, h core.Handler) error {
	router := core.NewRouter(bus)
	router.Handle(from, h)
	return router.Run(ctx)
}

func pricing(ctx context.Context, bus *core.Bus) error {
	prices := map[string]int{"tea": 450, "pot": 2400, "cup": 800}
	return handle(ctx, bus, quotes, quote.Serve(bus, func(_ context.Context, items []string) (cents int, _ error) {
		for _, item := range items {
			if prices[item] == 0 {
				return 0, rpc.Errorf(rpc.CodeInvalidArgument, "there is no %q", item)
			}
			cents += prices[item]
		}
		return cents, nil
	}))
}

func billing(ctx context.Context, bus *core.Bus) error {
	// To bill once across restarts and replicas too, use a shared store or the inbox.
	once := dedup.New(dedup.NewMemoryStore())
	return handle(ctx, bus, toBill, once(core.Typed(func(_ context.Context, o order, _ *core.Message) error {
		fmt.Printf("billed %q %d cents\n", o.Customer, o.Cents)
		return nil
	})))
}

func shipping(ctx context.Context, bus *core.Bus) error {
	return handle(ctx, bus, toShip, core.Typed(func(_ context.Context, o order, _ *core.Message) error {
		fmt.Printf("shipped %q to %q\n", o.Items, o.Customer)
		return nil
	}))
}

func shop(ctx context.Context, bus *core.Bus) error {
	// A group keeps orders from now on, even if its service has never run.
	if err := bus.Declare(ctx, toBill, toShip); err != nil {
		return err
	}
	client, err := rpc.NewClient(ctx, bus)
	if err != nil {
		return err
	}
	defer client.Close(ctx)
	publisher := core.TypedPublisher[order]{
		Publisher: bus, To: orders,
		ID:  func(o order) string { return o.ID },
		Key: func(o order) string { return o.Customer }, // Each customer's orders keep their order.
	}
	for _, o := range []order{
		{Customer: "ada", Items: []string{"pot", "tea"}},
		{Customer: "bo", Items: []string{"tea"}},
		{Customer: "ada", Items: []string{"cup", "cup"}},
	} {
		o.ID = core.NewID()
		if o.Cents, err = quote.Call(ctx, client, o.Items); err != nil {
			return fmt.Errorf("is pricing running? %w", err)
		}
		if err := publisher.Publish(ctx, o); err != nil {
			return err
		}
		fmt.Printf("placed %q for %q\n", o.Items, o.Customer)
	}
	return nil
}
