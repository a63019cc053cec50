package otel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry/ferry/core"
)

// Handle is a [core.Middleware]. It runs the handler in a "process" span, which
// continues the trace in the message's headers.
func (t *Telemetry) Handle(next core.Handler) core.Handler {
	next = core.Recover(next)
	return func(ctx context.Context, m *core.Message) error {
		route := t.process.route(core.SourceFrom(ctx))
		carried := t.propagator.Extract(ctx, propagation.MapCarrier(m.Headers))
		ctx, span := route.startSpan(carried, t.tracer)
		defer span.End()
		if span.IsRecording() {
			describe(span, m)
			span.SetAttributes(attribute.Int("messaging.ferry.attempt", m.Attempt))
			if creator := trace.SpanContextFromContext(carried); creator.IsRemote() {
				span.AddLink(trace.Link{SpanContext: creator})
			}
		}
		start := route.now(ctx)
		err := next(ctx, m)
		route.finish(ctx, span, start, 1, err)
		return err
	}
}
