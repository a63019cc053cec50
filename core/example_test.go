package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ferry/ferry/core"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func exampleBus() *core.Bus {
	bus, err := core.Open(ctx, "mem://", quiet)
	check(err)
	return bus
}

// next returns the next message of a source, and acks it.
func next(bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Message {
	sub, err := bus.Subscribe(ctx, from, opts...)
	check(err)
	defer sub.Close(ctx)
	d, err := sub.Receive(ctx)
	check(err)
	d.Ack()
	return d.Message
}

func ExampleTyped() {
	bus := exampleBus()
	defer bus.Close(ctx)
	type Order struct{ Customer, Item string }
	orders, done := core.Topic("orders"), make(chan struct{})

	router := core.NewRouter(bus)
	router.Handle(orders.Group("billing"), core.Typed(func(_ context.Context, o Order, m *core.Message) error {
		fmt.Println(m.Key, "ordered", o.Item)
		close(done)
		return nil
	}))
	check(router.Start(ctx))

	publisher := core.TypedPublisher[Order]{Publisher: bus, To: orders, Key: func(o Order) string { return o.Customer }}
	check(publisher.Publish(ctx, Order{"c-1", "tea"}))
	<-done
	// Output: c-1 ordered tea
}

func ExampleRouter_HandleBatch() {
	bus := exampleBus()
	defer bus.Close(ctx)
	rows := core.Queue("rows")
	check(bus.Publish(ctx, rows, &core.Message{ID: "a"}, &core.Message{ID: "b"}, &core.Message{ID: "c"}))

	router := core.NewRouter(bus)
	router.HandleBatch(rows, func(_ context.Context, msgs []*core.Message) error {
		fmt.Println("a batch of", len(msgs))
		return core.BatchErrors{1: core.Permanent(errors.New("bad row"))}
	}, core.BatchLimit(3, time.Minute))
	check(router.Start(ctx))

	fmt.Println("dead:", next(bus, core.DeadLetters(rows)).ID)
	// Output:
	// a batch of 3
	// dead: b
}

func ExampleQueue_WithPriorities() {
	bus := exampleBus()
	defer bus.Close(ctx)
	mail := core.Queue("mail")
	fmt.Println(bus.Publish(ctx, mail, &core.Message{Priority: core.High}) == nil)

	check(bus.Declare(ctx, mail.WithPriorities()))
	check(bus.Publish(ctx, mail, &core.Message{Subject: "password-reset", Priority: core.High}))
	fmt.Println(next(bus, mail).Subject)
	// Output:
	// false
	// password-reset
}

func ExampleMessage_deliverAtAndExpiresAt() {
	bus := exampleBus()
	defer bus.Close(ctx)
	offers := core.Queue("offers")
	check(bus.Publish(ctx, offers,
		&core.Message{ID: "stale", ExpiresAt: time.Now().Add(-time.Second)},
		&core.Message{ID: "soon", DeliverAt: time.Now().Add(20 * time.Millisecond)}))

	fmt.Println(next(bus, offers).ID)
	dead := next(bus, core.DeadLetters(offers))
	why, _ := core.DeadLetterOf(dead)
	fmt.Println(dead.ID, why.Reason)
	// Output:
	// soon
	// stale expired
}

func ExampleStartAt() {
	bus := exampleBus()
	defer bus.Close(ctx)
	orders := core.Topic("orders")
	check(bus.Publish(ctx, orders, &core.Message{ID: "from before the group"}))

	audit := orders.Group("audit")
	fmt.Println(next(bus, audit, core.StartAt(core.Earliest())).ID)
	check(bus.Seek(ctx, audit, core.AtTime(time.Now().Add(-time.Hour))))
	fmt.Println(next(bus, audit).ID)
	// Output:
	// from before the group
	// from before the group
}

func ExampleBus_Redrive() {
	bus := exampleBus()
	defer bus.Close(ctx)
	check(bus.Publish(ctx, jobs, &core.Message{ID: "job-1"}))
	sub, err := bus.Subscribe(ctx, jobs)
	check(err)
	d, err := sub.Receive(ctx)
	check(err)
	d.Fail(core.Permanent(errors.New("no such account")))
	check(sub.Close(ctx))

	infos, err := bus.List(ctx)
	check(err)
	for _, info := range infos {
		fmt.Println(info.Name, "has", info.Backlog)
	}
	dead, err := bus.Peek(ctx, core.DeadLetters(jobs), 10)
	check(err)
	n, err := bus.Redrive(ctx, jobs, dead[0].ID)
	check(err)
	fmt.Println("redriven", n, next(bus, jobs).ID)
	// Output:
	// dead:queue:jobs has 1
	// queue:jobs has 0
	// redriven 1 job-1
}

func ExampleWhere() {
	bus := exampleBus()
	defer bus.Close(ctx)
	orders := core.Topic("orders")
	check(bus.Declare(ctx, orders.Group("review")))
	check(bus.Publish(ctx, orders,
		&core.Message{ID: "small", Subject: "eu.de.paid", Headers: map[string]string{"total": "20"}},
		&core.Message{ID: "abroad", Subject: "us.ny.paid", Headers: map[string]string{"total": "900"}},
		&core.Message{ID: "large", Subject: "eu.fr.paid", Headers: map[string]string{"total": "250"}}))

	fmt.Println(next(bus, orders.Group("review"), core.Subjects("eu.*.paid"), core.Where("total > 100")).ID)
	// Output: large
}
