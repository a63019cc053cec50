package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ferry/ferry/core"
)

// orders runs a shop's pipeline until the program ends. Billing gives up on some
// orders and falls behind at the peaks, and nothing consumes the audit group.
func orders(ctx context.Context, bus *core.Bus) {
	const (
		placed, payments, shipments = core.Topic("orders"), core.Topic("payments"), core.Topic("shipments")
		emails, invoices            = core.Queue("emails"), core.Queue("invoices")
	)
	step := func(work time.Duration, subject string, next ...core.Destination) core.Handler {
		return func(ctx context.Context, m *core.Message) (err error) {
			time.Sleep(work)
			for _, to := range next {
				err = errors.Join(err, bus.Publish(ctx, to, &core.Message{Key: m.Key, Subject: subject, Body: m.Body}))
			}
			return err
		}
	}
	charge := step(40*time.Millisecond, "payment.captured", payments)
	bill := func(ctx context.Context, m *core.Message) error {
		switch number, _ := strconv.Atoi(m.Headers["number"]); {
		case number%1300 == 420:
			return core.Permanent(errors.New("card declined: insufficient funds"))
		case number%1900 == 777:
			return errors.New("payment gateway: 504 Gateway Timeout")
		case number%3100 == 31:
			return core.Permanent(errors.New("no tax rate for the delivery address"))
		}
		return charge(ctx, m)
	}
	must(bus.Declare(ctx, shipments.Group("audit")))
	router := core.NewRouter(bus)
	router.Handle(placed.Group("billing"), bill, core.Concurrency(5), core.Redelivery(core.Backoff{Attempts: 5, Initial: 20 * time.Millisecond}))
	for range 2 {
		router.Handle(placed.Group("inventory"), step(0, ""))
		router.Handle(payments.Group("shipping"), step(0, "shipment.booked", shipments))
		router.Handle(emails, step(0, ""))
	}
	router.Handle(placed.Group("vat-report"), step(0, ""), core.Subjects("eu.#"))
	router.Handle(payments.Group("ledger"), step(0, "invoice.due", invoices))
	router.Handle(payments.Group("receipts"), step(0, "email.receipt", emails))
	router.Handle(shipments.Group("tracking"), step(0, "email.shipped", emails))
	router.Handle(invoices, step(0, ""))
	must(router.Start(ctx))

	go func() {
		random, number := rand.New(rand.NewPCG(1, 2)), 48000
		began := time.Now()
		for now := range time.Tick(100 * time.Millisecond) {
			demand := 11 + 4*math.Sin(now.Sub(began).Seconds()/8) + 2*random.NormFloat64()
			for range int(demand) {
				number++
				region, total := []string{"eu", "us", "apac"}[random.IntN(3)], fmt.Sprintf("%.2f", 5+random.ExpFloat64()*70)
				must(bus.Publish(ctx, placed, &core.Message{
					Key: fmt.Sprint("order-", number), Subject: region + ".order.placed",
					Headers: map[string]string{core.HeaderContentType: "application/json", "number": strconv.Itoa(number), "total": total},
					Body: fmt.Appendf(nil, `{"order":%d,"customer":"c-%d","items":%d,"total":%s,"region":%q}`,
						number, 1000+random.IntN(9000), 1+random.IntN(4), total, region),
				}))
			}
		}
	}()
}
