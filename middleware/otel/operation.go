package otel

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry/ferry/core"
)

// maxRoutes bounds the cache, for programs that make up names as they go.
const maxRoutes = 4096

// operation is sending or processing.
type operation struct {
	name, system string
	kind         trace.SpanKind
	count        metric.Int64Counter
	duration     metric.Float64Histogram

	routes sync.Map // core.Resource, or privateRoute, to *route
	cached atomic.Int64
}

// privateRoute stands for all inboxes, whose names would be of unbounded number.
type privateRoute struct{}

// route is an operation on one destination or source, with its options built once.
type route struct {
	*operation
	spanName   string
	attributes []attribute.KeyValue
	start      []trace.SpanStartOption // the kind, then the attributes
	add        []metric.AddOption
	record     []metric.RecordOption
}

func (o *operation) route(resource core.Resource) *route {
	if r, ok := o.routes.Load(resource); ok {
		return r.(*route)
	}
	key, name := any(resource), core.NameOf(resource)
	if name == "inbox" || strings.HasPrefix(name, "reply:") {
		key, name = privateRoute{}, "inbox"
		if r, ok := o.routes.Load(key); ok {
			return r.(*route)
		}
	}
	r := o.newRoute(name)
	if o.cached.Add(1) <= maxRoutes {
		o.routes.Store(key, r)
	}
	return r
}

func (o *operation) newRoute(name string) *route {
	r := &route{operation: o, spanName: o.name, attributes: []attribute.KeyValue{
		semconv.MessagingSystemNameKey.String(o.system),
		semconv.MessagingOperationName(o.name),
		semconv.MessagingOperationTypeKey.String(o.name),
	}}
	kind, destination, _ := strings.Cut(name, ":")
	switch {
	case kind == "inbox":
		r.attributes = append(r.attributes, semconv.MessagingDestinationTemporary(true), semconv.MessagingDestinationAnonymous(true))
	case kind == "dead":
		destination = name
	case strings.HasSuffix(kind, "topic") && o.kind == trace.SpanKindConsumer:
		var group string
		destination, group, _ = strings.Cut(destination, ":")
		r.attributes = append(r.attributes, semconv.MessagingConsumerGroupName(group))
	}
	if destination != "" {
		r.spanName += " " + destination
		r.attributes = append(r.attributes, semconv.MessagingDestinationName(destination))
	}
	r.start = []trace.SpanStartOption{trace.WithSpanKind(o.kind), trace.WithAttributes(r.attributes...)}
	set := metric.WithAttributes(r.attributes...)
	r.add, r.record = []metric.AddOption{set}, []metric.RecordOption{set}
	return r
}

// startSpan shows the attributes to the sampler, unless the trace is already known
// to go unsampled: copying them is much of what an unsampled span costs.
func (r *route) startSpan(ctx context.Context, tracer trace.Tracer) (context.Context, trace.Span) {
	if parent := trace.SpanContextFromContext(ctx); !parent.IsValid() || parent.IsSampled() {
		return tracer.Start(ctx, r.spanName, r.start...)
	}
	ctx, span := tracer.Start(ctx, r.spanName, r.start[:1]...)
	span.SetAttributes(r.attributes...)
	return ctx, span
}

// now is zero when nobody wants the duration.
func (r *route) now(ctx context.Context) time.Time {
	if r.duration.Enabled(ctx) {
		return time.Now()
	}
	return time.Time{}
}

func (r *route) finish(ctx context.Context, span trace.Span, start time.Time, messages int, err error) {
	add, record := r.add, r.record
	switch {
	case err == nil:
	case core.IsPostponed(err):
		span.SetAttributes(attribute.Bool("messaging.ferry.postponed", true))
	default:
		failure := errorType(err)
		span.SetAttributes(failure)
		span.SetStatus(codes.Error, err.Error())
		set := metric.WithAttributes(append(slices.Clip(r.attributes), failure)...)
		add, record = []metric.AddOption{set}, []metric.RecordOption{set}
	}
	r.count.Add(ctx, int64(messages), add...)
	if !start.IsZero() {
		r.duration.Record(ctx, time.Since(start).Seconds(), record...)
	}
}

func errorType(err error) attribute.KeyValue {
	if _, ok := errors.AsType[*core.PanicError](err); ok {
		return semconv.ErrorTypeKey.String("panic")
	}
	if core.IsPermanent(err) {
		return semconv.ErrorTypeKey.String("permanent")
	}
	return semconv.ErrorType(err)
}

// describe adds what differs between messages, and so stays out of the metrics.
func describe(span trace.Span, m *core.Message) {
	span.SetAttributes(semconv.MessagingMessageID(m.ID), semconv.MessagingMessageBodySize(len(m.Body)))
	if m.CorrelationID != "" {
		span.SetAttributes(semconv.MessagingMessageConversationID(m.CorrelationID))
	}
}
