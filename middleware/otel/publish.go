package otel

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry/ferry/core"
)

// Publish is a [core.PublishMiddleware]. It runs each call in a "send" span, whose
// context it writes to the messages' headers. A message that has a trace context
// already, as one from an outbox does, keeps it, and the span links to it.
func (t *Telemetry) Publish(next core.PublishFunc) core.PublishFunc {
	return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
		route := t.send.route(to)
		ctx, span := route.startSpan(ctx, t.tracer)
		defer span.End()
		if span.IsRecording() {
			if len(msgs) == 1 {
				describe(span, msgs[0])
			} else {
				span.SetAttributes(semconv.MessagingBatchMessageCount(len(msgs)))
			}
		}

		headers := newInjected()
		t.propagator.Inject(ctx, headers)
		for _, m := range msgs {
			if creator := t.creator(m); creator.IsValid() {
				span.AddLink(trace.Link{SpanContext: creator})
			} else {
				headers.addTo(m)
			}
		}

		start := route.now(ctx)
		err := next(ctx, to, msgs...)
		route.finish(ctx, span, start, len(msgs), err)
		return err
	}
}

func (t *Telemetry) creator(m *core.Message) trace.SpanContext {
	return trace.SpanContextFromContext(t.propagator.Extract(context.Background(), propagation.MapCarrier(m.Headers)))
}

// injected collects a propagator's headers once for a whole batch.
type injected struct {
	pairs [][2]string
	room  [2][2]string
}

func newInjected() *injected {
	h := new(injected)
	h.pairs = h.room[:0]
	return h
}

func (h *injected) Set(name, value string) { h.pairs = append(h.pairs, [2]string{name, value}) }

func (h *injected) Get(name string) (value string) {
	for _, pair := range h.pairs {
		if pair[0] == name {
			value = pair[1]
		}
	}
	return value
}

func (h *injected) Keys() []string {
	names := make([]string, len(h.pairs))
	for i, pair := range h.pairs {
		names[i] = pair[0]
	}
	return names
}

// addTo leaves out what does not fit: tracing must not make a publish fail.
func (h *injected) addTo(m *core.Message) {
	if len(h.pairs) == 0 {
		return
	}
	size := 0
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	for _, pair := range h.pairs {
		if size += len(pair[0]) + len(pair[1]); size > core.MaxHeadersSize || len(m.Headers) >= core.MaxHeaders {
			return
		}
		m.Headers[pair[0]] = pair[1]
	}
}
