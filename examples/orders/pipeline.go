package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/rpc"
)

const billingAttempts = 3

// pipeline is three services and their client, in one process.
type pipeline struct {
	bus    *core.Bus
	seen   *ledger
	quotes core.Queue
	orders core.Topic
}

func (p *pipeline) billing() core.Source  { return p.orders.Group("billing") }
func (p *pipeline) shipping() core.Source { return p.orders.Group("shipping") }

func (p *pipeline) pricing() rpc.Method[[]Item, int64] {
	return rpc.Method[[]Item, int64]{To: p.quotes}
}

func (p *pipeline) router(orders int) *core.Router {
	store := dedup.NewMemoryStore(dedup.WithCapacity(2*orders + 1))
	once := dedup.New(store, dedup.OnDuplicate(func(*core.Message) { p.seen.duplicate() }))

	router := core.NewRouter(p.bus)
	router.Use(middleware.Correlation())
	router.Handle(p.quotes, p.pricing().Serve(p.bus, func(_ context.Context, items []Item) (int64, error) {
		return price(items), nil
	}))
	router.Handle(p.billing(), once(core.Typed(p.bill)),
		core.Redelivery(core.Backoff{Attempts: billingAttempts, Initial: 50 * time.Millisecond}))
	router.Handle(p.shipping(), once(core.Typed(p.ship)))
	router.Handle(core.DeadLetters(p.billing()), p.review)
	return router
}

func (p *pipeline) bill(_ context.Context, o Order, m *core.Message) error {
	switch {
	case o.Fault == poison:
		panic("the billing service cannot digest this order")
	case o.Fault == paymentFailsOnce && m.Attempt == 1:
		return errors.New("the payment gateway timed out")
	}
	p.seen.bill(o, m.Attempt)
	return nil
}

func (p *pipeline) ship(_ context.Context, o Order, _ *core.Message) error {
	p.seen.ship(o)
	return nil
}

func (p *pipeline) review(_ context.Context, m *core.Message) error {
	why, _ := core.DeadLetterOf(m)
	p.seen.deadLetter(m.ID, why)
	return nil
}

// place prices the orders, many at a time, and publishes them in their order.
func (p *pipeline) place(ctx context.Context, orders []Order) (err error) {
	client, err := rpc.NewClient(ctx, p.bus)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close(ctx)) }()
	publisher := core.TypedPublisher[Order]{
		Publisher: p.bus, To: p.orders,
		ID:  func(o Order) string { return o.ID },
		Key: func(o Order) string { return o.Customer },
	}

	for batch := range slices.Chunk(slices.Clone(orders), 64) {
		var calls errgroup.Group
		for i := range batch {
			calls.Go(func() (err error) {
				batch[i].TotalCents, err = p.pricing().Call(ctx, client, batch[i].Items)
				return err
			})
		}
		if err := calls.Wait(); err != nil {
			return fmt.Errorf("pricing: %w", err)
		}
		if err := publisher.Publish(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}
