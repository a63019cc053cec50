// Command routing lets each group of a topic pick its messages, by subject and by header.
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

	var pending sync.WaitGroup
	pending.Add(4)
	router := core.NewRouter(bus)
	route := func(group string, filter ...core.SubscribeOption) {
		router.Handle(orders.Group(group), func(_ context.Context, m *core.Message) error {
			fmt.Println(group, "got", m.Subject)
			pending.Done()
			return nil
		}, filter...)
	}
	route("europe", core.Subjects("eu.#"))
	route("refunds", core.Subjects("*.*.refunded"))
	route("review", core.Subjects("#.paid"), core.Where("total > 100"))
	if err := router.Start(ctx); err != nil {
		return err
	}

	if err := bus.Publish(ctx, orders,
		&core.Message{Subject: "eu.de.paid", Headers: map[string]string{"total": "20"}},
		&core.Message{Subject: "us.ny.paid", Headers: map[string]string{"total": "900"}},
		&core.Message{Subject: "eu.fr.refunded", Headers: map[string]string{"total": "250"}},
	); err != nil {
		return err
	}
	pending.Wait()
	return nil
}
