package otel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/otel"
)

func Example() {
	provider := sdktrace.NewTracerProvider()
	ctx, checkout := provider.Tracer("shop").Start(context.Background(), "checkout")
	defer checkout.End()

	telemetry, err := otel.New(otel.WithTracerProvider(provider))
	if err != nil {
		log.Fatal(err)
	}
	bus, err := core.Open(ctx, "mem://", core.WithPublishMiddleware(telemetry.Publish))
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	traces := make(chan trace.TraceID, 1)
	router := core.NewRouter(bus)
	router.Use(telemetry.Handle)
	router.Handle(core.Queue("orders"), func(ctx context.Context, _ *core.Message) error {
		traces <- trace.SpanContextFromContext(ctx).TraceID()
		return nil
	})
	if err := router.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	if err := bus.Publish(ctx, core.Queue("orders"), &core.Message{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("same trace:", <-traces == checkout.SpanContext().TraceID())
	// Output: same trace: true
}
