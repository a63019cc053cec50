// Command watermill moves a Watermill service to Ferry in two steps: first its
// constructors, and then, at leisure, one handler at a time.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// billing is the service as it was. It knows only Watermill.
func billing(pub message.Publisher, sub message.Subscriber) *message.Router {
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(middleware.CorrelationID, middleware.Recoverer)
	router.AddHandler("bill", "orders", sub, "invoices", pub, func(order *message.Message) ([]*message.Message, error) {
		return []*message.Message{message.NewMessage("invoice-"+order.UUID, order.Payload)}, nil
	})
	return router
}

func run(ctx context.Context) error {
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer bus.Close(ctx)

	// Step 1: these replace kafka.NewPublisher and kafka.NewSubscriber.
	pub, err := bridge.NewPublisher(bus, bridge.PublisherConfig{})
	if err != nil {
		return err
	}
	sub, err := bridge.NewSubscriber(bus, bridge.SubscriberConfig{ConsumerGroup: "billing"})
	if err != nil {
		return err
	}
	old, stopped := billing(pub, sub), make(chan error, 1)
	go func() { stopped <- old.Run(ctx) }()
	select {
	case <-old.Running():
		defer old.Close()
	case err := <-stopped:
		return err
	}

	// Step 2: this handler has moved to a Ferry router, and kept its middleware.
	mailed := make(chan string, 1)
	router := core.NewRouter(bus)
	router.Use(bridge.Middleware(middleware.Recoverer))
	router.Handle(core.Topic("invoices").Group("mail"), func(_ context.Context, m *core.Message) error {
		mailed <- fmt.Sprintf("mailed %s for %s, correlation %s", m.ID, m.Body, m.Headers[middleware.CorrelationIDMetadataKey])
		return nil
	})
	if err := router.Start(ctx); err != nil {
		return err
	}

	order := message.NewMessage("1", []byte("tea"))
	middleware.SetCorrelationID("checkout-7", order)
	if err := pub.Publish("orders", order); err != nil {
		return err
	}
	fmt.Println(<-mailed)
	return nil
}
