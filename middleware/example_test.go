package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware"
)

func Example() {
	ctx := context.Background()
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	router := core.NewRouter(bus)
	router.Use(
		middleware.Logging(slog.New(slog.DiscardHandler)),
		middleware.Correlation(),
		middleware.CircuitBreaker(gobreaker.Settings{}),
		middleware.Retry(core.Backoff{Attempts: 3, Initial: 10 * time.Millisecond}),
		middleware.RateLimit(rate.NewLimiter(100, 10)),
		middleware.Timeout(time.Minute),
	)
	tries, done := 0, make(chan struct{})
	router.Handle(core.Queue("orders"), func(ctx context.Context, m *core.Message) error {
		if tries++; tries < 3 {
			return errors.New("the card service is busy")
		}
		fmt.Printf("paid on try %d of attempt %d\n", tries, m.Attempt)
		return bus.Publish(ctx, core.Queue("receipts"), &core.Message{})
	})
	router.Handle(core.Queue("receipts"), func(_ context.Context, m *core.Message) error {
		fmt.Println("receipt for", m.CorrelationID)
		close(done)
		return nil
	})
	if err := router.Start(ctx); err != nil {
		log.Fatal(err)
	}
	if err := bus.Publish(ctx, core.Queue("orders"), &core.Message{ID: "order-7"}); err != nil {
		log.Fatal(err)
	}
	<-done
	// Output:
	// paid on try 3 of attempt 1
	// receipt for order-7
}
