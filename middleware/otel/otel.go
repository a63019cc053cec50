// Package otel reports spans and metrics by OpenTelemetry's messaging
// conventions, and carries W3C trace context in a message's headers.
package otel

import (
	"cmp"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"
)

const scopeName = "github.com/ferry/ferry/middleware/otel"

// Telemetry provides two middlewares: [Telemetry.Publish] and [Telemetry.Handle].
type Telemetry struct {
	tracer        trace.Tracer
	propagator    propagation.TextMapPropagator
	send, process *operation
}

// Option configures [New].
type Option func(*settings)

type settings struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
	system     string
}

// WithTracerProvider replaces the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(s *settings) { s.tracers = p } }

// WithMeterProvider replaces the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(s *settings) { s.meters = p } }

// WithPropagator replaces W3C trace context, for instance to add baggage.
func WithPropagator(p propagation.TextMapPropagator) Option {
	return func(s *settings) { s.propagator = p }
}

// WithSystem sets messaging.system, such as "kafka". The default is "ferry".
func WithSystem(name string) Option { return func(s *settings) { s.system = name } }

// New creates the instruments.
func New(opts ...Option) (*Telemetry, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if s.tracers == nil {
		s.tracers = otel.GetTracerProvider()
	}
	if s.meters == nil {
		s.meters = otel.GetMeterProvider()
	}
	if s.propagator == nil {
		s.propagator = propagation.TraceContext{}
	}

	meter := s.meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	buckets := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	sent, sentErr := messagingconv.NewClientSentMessages(meter)
	sendTime, sendTimeErr := messagingconv.NewClientOperationDuration(meter, buckets)
	consumed, consumedErr := messagingconv.NewClientConsumedMessages(meter)
	processTime, processTimeErr := messagingconv.NewProcessDuration(meter, buckets)
	if err := errors.Join(sentErr, sendTimeErr, consumedErr, processTimeErr); err != nil {
		return nil, fmt.Errorf("otel: creating instruments: %w", err)
	}

	system := cmp.Or(s.system, "ferry")
	return &Telemetry{
		tracer:     s.tracers.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: s.propagator,
		send:       &operation{name: "send", system: system, kind: trace.SpanKindProducer, count: sent.Inst(), duration: sendTime.Inst()},
		process:    &operation{name: "process", system: system, kind: trace.SpanKindConsumer, count: consumed.Inst(), duration: processTime.Inst()},
	}, nil
}
