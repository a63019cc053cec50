package otel_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/middleware/otel"
	"github.com/ferry/ferry/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*testing.T
	*otel.Telemetry
	bus     *core.Bus
	router  *core.Router
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
}

func setUp(t *testing.T) *fixture {
	f := &fixture{T: t, spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
	var err error
	f.Telemetry, err = otel.New(otel.WithSystem("test"),
		otel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(f.spans))),
		otel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(f.metrics))))
	f.must(err)
	f.bus, err = core.Open(t.Context(), "mem://", core.WithPublishMiddleware(f.Publish))
	f.must(err)
	t.Cleanup(f.close)
	f.router = core.NewRouter(f.bus)
	f.router.Use(f.Handle)
	return f
}

func (f *fixture) close() { f.must(f.bus.Close(context.Background())) }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) named(name string, count int) (spans []sdktrace.ReadOnlySpan) {
	f.Helper()
	for _, span := range f.spans.Ended() {
		if span.Name() == name {
			spans = append(spans, span)
		}
	}
	if len(spans) != count {
		f.Fatalf("%d spans named %q, want %d", len(spans), name, count)
	}
	return spans
}

func (f *fixture) expect(span sdktrace.ReadOnlySpan, want map[attribute.Key]string) {
	f.Helper()
	set := attribute.NewSet(span.Attributes()...)
	for key, value := range want {
		if got, _ := set.Value(key); fmt.Sprint(got.AsInterface()) != value {
			f.Errorf("%s: %s = %v, want %s", span.Name(), key, got.AsInterface(), value)
		}
	}
}

// totals gives counts by metric name and error type.
func (f *fixture) totals() map[string]int {
	var all metricdata.ResourceMetrics
	f.must(f.metrics.Collect(f.Context(), &all))
	totals := make(map[string]int)
	add := func(name string, set attribute.Set, n int) {
		failure, _ := set.Value("error.type")
		totals[strings.TrimSpace(name+" "+failure.AsString())] += n
	}
	for _, m := range all.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(m.Name, p.Attributes, int(p.Value))
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(m.Name, p.Attributes, int(p.Count))
			}
		}
	}
	return totals
}

func TestOneTraceThroughRetries(t *testing.T) {
	f, orders, done := setUp(t), core.Topic("orders"), make(chan struct{})
	f.router.Handle(orders.Group("billing"), func(_ context.Context, m *core.Message) error {
		if m.Attempt == 1 {
			panic("first try")
		}
		close(done)
		return nil
	}, core.Redelivery(core.Backoff{Initial: time.Millisecond}))
	f.must(f.router.Start(t.Context()))
	m := &core.Message{ID: "o-1", CorrelationID: "c-1", Body: []byte("abc")}
	f.must(f.bus.Publish(t.Context(), orders, m))
	<-done
	f.close()

	if m.Headers != nil {
		t.Errorf("the caller's message got headers %v", m.Headers)
	}
	send := f.named("send orders", 1)[0]
	f.expect(send, map[attribute.Key]string{
		"messaging.system.name": "test", "messaging.operation.type": "send", "messaging.destination.name": "orders",
		"messaging.message.id": "o-1", "messaging.message.conversation_id": "c-1", "messaging.message.body.size": "3",
	})
	for i, span := range f.named("process orders", 2) {
		f.expect(span, map[attribute.Key]string{"messaging.consumer.group.name": "billing", "messaging.ferry.attempt": strconv.Itoa(i + 1)})
		if span.Parent().SpanID() != send.SpanContext().SpanID() || span.SpanKind() != trace.SpanKindConsumer || len(span.Links()) != 1 {
			t.Errorf("attempt %d is not a consumer span under the send span", i+1)
		}
		if failed := span.Status().Code == codes.Error; failed != (i == 0) {
			t.Errorf("attempt %d has status %v", i+1, span.Status())
		}
	}
	want := map[string]int{
		"messaging.client.sent.messages": 1, "messaging.client.operation.duration": 1,
		"messaging.client.consumed.messages": 1, "messaging.client.consumed.messages panic": 1,
		"messaging.process.duration": 1, "messaging.process.duration panic": 1,
	}
	if got := f.totals(); !maps.Equal(got, want) {
		t.Errorf("metrics are %v, want %v", got, want)
	}
}

func TestOneTraceThroughRPC(t *testing.T) {
	f := setUp(t)
	f.router.Handle(core.Queue("price"), rpc.Serve(f.bus, func(context.Context, *core.Message) (*core.Message, error) { return nil, nil }))
	f.must(f.router.Start(t.Context()))
	client, err := rpc.NewClient(t.Context(), f.bus)
	f.must(err)
	_, err = client.Call(t.Context(), core.Queue("price"), &core.Message{})
	f.must(err)
	f.close()

	request, server, reply := f.named("send price", 1)[0], f.named("process price", 1)[0], f.named("send", 1)[0]
	if server.Parent().SpanID() != request.SpanContext().SpanID() || reply.Parent().SpanID() != server.SpanContext().SpanID() {
		t.Error("the request, the server and the reply are not one chain")
	}
	f.expect(reply, map[attribute.Key]string{"messaging.destination.temporary": "true"})
}

func TestARelayedMessageKeepsItsTrace(t *testing.T) {
	f, jobs := setUp(t), core.Queue("jobs")
	var stored []*core.Message
	outbox := core.WrapPublisher(core.PublishFunc(func(_ context.Context, _ core.Destination, msgs ...*core.Message) error {
		stored = msgs
		return nil
	}), f.Publish)
	f.must(outbox.Publish(t.Context(), jobs, &core.Message{}, &core.Message{}))
	f.must(f.bus.Publish(t.Context(), jobs, stored...))

	sends := f.named("send jobs", 2)
	f.expect(sends[0], map[attribute.Key]string{"messaging.batch.message_count": "2"})
	origin := sends[0].SpanContext().SpanID()
	if links := sends[1].Links(); len(links) != 2 || links[0].SpanContext.SpanID() != origin {
		t.Errorf("the relay's span has links %v", links)
	}
	sub, err := f.bus.Subscribe(t.Context(), jobs)
	f.must(err)
	d, err := sub.Receive(t.Context())
	f.must(err)
	d.Ack()
	if got := d.Headers["traceparent"]; !strings.Contains(got, origin.String()) {
		t.Errorf("traceparent is %q, want span %s", got, origin)
	}
}

func TestAMessageAtTheLimitsIsStillSent(t *testing.T) {
	f := setUp(t)
	many := make(map[string]string)
	for i := range core.MaxHeaders {
		many[strconv.Itoa(i)] = ""
	}
	large := map[string]string{"a": strings.Repeat("x", core.MaxHeadersSize-1)}
	f.must(f.bus.Publish(t.Context(), core.Queue("jobs"), &core.Message{Headers: many}, &core.Message{Headers: large}))
}

func TestOutcomesOutsideARouter(t *testing.T) {
	f := setUp(t)
	for _, want := range []error{nil, core.Postpone(time.Second), core.Permanent(errors.New("bad"))} {
		h := f.Handle(func(context.Context, *core.Message) error { return want })
		if err := h(t.Context(), &core.Message{Headers: map[string]string{"traceparent": "junk"}}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	spans := f.named("process", 3)
	if spans[1].Status().Code == codes.Error {
		t.Error("a postponement is marked as an error")
	}
	f.expect(spans[2], map[attribute.Key]string{"error.type": "permanent"})
}

func TestASamplerMayOverruleTheParent(t *testing.T) {
	f := &fixture{T: t, spans: tracetest.NewSpanRecorder()}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(f.spans))
	telemetry, err := otel.New(otel.WithTracerProvider(provider))
	f.must(err)
	unsampled := "00-" + strings.Repeat("1", 32) + "-" + strings.Repeat("2", 16) + "-00"
	h := telemetry.Handle(func(context.Context, *core.Message) error { return nil })
	f.must(h(t.Context(), &core.Message{Headers: map[string]string{"traceparent": unsampled}}))
	f.expect(f.named("process", 1)[0], map[attribute.Key]string{"messaging.system.name": "ferry"})
}

func BenchmarkNotSampling(b *testing.B) {
	telemetry, err := otel.New(otel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))))
	if err != nil {
		b.Fatal(err)
	}
	handle := telemetry.Handle(func(context.Context, *core.Message) error { return nil })
	publish := telemetry.Publish(func(_ context.Context, _ core.Destination, msgs ...*core.Message) error {
		return handle(context.Background(), msgs[0])
	})
	msgs := []*core.Message{{Headers: map[string]string{"a": "1", "b": "2", "c": "3"}}}
	b.ReportAllocs()
	for b.Loop() {
		delete(msgs[0].Headers, "traceparent")
		if err := publish(context.Background(), core.Queue("jobs"), msgs...); err != nil {
			b.Fatal(err)
		}
	}
}
