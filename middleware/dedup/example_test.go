package dedup_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
)

func Example() {
	ctx := context.Background()
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	events := make(chan string, 2)
	router := core.NewRouter(bus)
	router.Use(dedup.New(dedup.NewMemoryStore(), dedup.OnDuplicate(func(m *core.Message) { events <- "dropped " + m.ID })))
	router.Handle(core.Queue("orders"), func(_ context.Context, m *core.Message) error {
		events <- "handled " + m.ID
		return nil
	})
	if err := router.Start(ctx); err != nil {
		log.Fatal(err)
	}
	order := &core.Message{ID: "order-7", Key: "ada"}
	if err := bus.Publish(ctx, core.Queue("orders"), order, order); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-events)
	fmt.Println(<-events)
	// Output:
	// handled order-7
	// dropped order-7
}
