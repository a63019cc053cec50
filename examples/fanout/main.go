// Command fanout gives one event to every group and live subscriber of a topic.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

const orders = core.Topic("orders")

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

	// Shipping is not running yet. Once declared, its group keeps what it misses.
	if err := bus.Declare(ctx, orders.Group("shipping")); err != nil {
		return err
	}

	var pending sync.WaitGroup
	pending.Add(3)
	service := func(name string, from core.Source) error {
		router := core.NewRouter(bus)
		router.Handle(from, func(_ context.Context, m *core.Message) error {
			fmt.Printf("%s got %s\n", name, m.Body)
			pending.Done()
			return nil
		})
		return router.Start(ctx)
	}
	if err := service("billing", orders.Group("billing")); err != nil {
		return err
	}
	if err := service("the dashboard", orders.Live()); err != nil {
		return err
	}
	if err := bus.Publish(ctx, orders, &core.Message{Body: []byte("order 1")}); err != nil {
		return err
	}
	if err := service("shipping", orders.Group("shipping")); err != nil {
		return err
	}
	pending.Wait()
	return nil
}
