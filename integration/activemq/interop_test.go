package activemq_test

import (
	"bytes"
	"context"
	"maps"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/rpc"
)

// Rule 29, from a JMS client on OpenWire.
func TestReadsWhatJMSWrites(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	name := unique("from-jms")
	properties := map[string]any{
		"text": "naïve 😀\x00", "flag": true, "byte": int8(-8), "short": int16(16), "int": int32(32),
		"long": int64(1 << 60), "float": float32(0.1), "double": -2.5, "JMSXGroupID": "customer-7",
	}
	headers := map[string]string{
		"text": "naïve 😀\x00", "flag": "true", "byte": "-8", "short": "16", "int": "32",
		"long": "1152921504606846976", "float": "0.1", "double": "-2.5",
	}
	sent := []brokers.JMSMessage{
		{Text: true, Body: []byte("grüße 😀"), Properties: properties, Type: "eu.paid", CorrelationID: "c-1", ReplyTo: "queue://answers"},
		{Body: []byte{0, 0xff, 1}, Properties: properties, Type: "us.paid", CorrelationID: "c-2", ReplyTo: "topic://answers"},
	}
	must(t, b.JMSSend(ctx, "queue://"+name, sent...))

	bus := openBus(t, b.URL)
	for _, want := range sent {
		var id string
		for _, ack := range []bool{false, true} {
			sub := subscribe(t, bus, core.Queue(name))
			got, err := sub.Receive(ctx)
			must(t, err)
			if !bytes.Equal(got.Body, want.Body) || got.Subject != want.Type || got.CorrelationID != want.CorrelationID ||
				got.ReplyTo != want.ReplyTo || got.Key != "customer-7" || time.Since(got.Time).Abs() > time.Hour {
				t.Errorf("got %+v, want %+v", got.Message, want)
			}
			if !maps.Equal(got.Headers, headers) {
				t.Errorf("got headers %q, want %q", got.Headers, headers)
			}
			if got.ID == "" || ack && got.ID != id {
				t.Errorf("the ID is %q, and was %q at the delivery before", got.ID, id)
			}
			if id = got.ID; ack {
				got.Ack()
			}
			must(t, sub.Close(ctx))
		}
	}
}

func sample() *core.Message {
	return &core.Message{
		ID: "order-1", Key: "customer-7", Subject: "eu.paid", CorrelationID: "c-1", ReplyTo: "queue://answers",
		Headers: map[string]string{"region": "eu", "total": "120", "content-type": "text/plain"},
		Body:    []byte{'h', 'i', 0, 0xff}, Time: time.UnixMilli(1_700_000_000_123),
	}
}

// Rule 29, to a JMS client on OpenWire.
func TestJMSReadsWhatFerryWrites(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, name, sent := openBus(t, urlOf(b, brokers.JMSTransformer)), unique("to-jms"), sample()
	must(t, bus.Declare(ctx, core.Queue(name)))
	must(t, bus.Publish(ctx, core.AttachQueue(name), sent))

	messages, err := b.JMSReceive(ctx, "queue://"+name, 1, patience)
	if err != nil || len(messages) != 1 {
		t.Fatalf("got %d messages: %v", len(messages), err)
	}
	got := messages[0]
	if got.Text || !bytes.Equal(got.Body, sent.Body) || got.Type != sent.Subject || got.CorrelationID != sent.CorrelationID || got.ReplyTo != sent.ReplyTo {
		t.Errorf("got %+v", got)
	}
	want := map[string]string{"ferry-id": sent.ID, "JMSXGroupID": sent.Key}
	maps.Copy(want, sent.Headers)
	for name, value := range want {
		if got.Properties[name] != value {
			t.Errorf("property %s is %v, want %q", name, got.Properties[name], value)
		}
	}
}

// With transport.transformer=jms the broker takes each message apart and builds it again.
func TestFieldsSurviveTheJMSTransformer(t *testing.T) {
	t.Parallel()
	bus, queue := openBus(t, urlOf(backend.Broker(t), brokers.JMSTransformer)), core.Queue(unique("transformed"))
	sub := subscribe(t, bus, queue)
	for _, odd := range []string{"plain", "naïve", "😀", "a\x00b", "\xff", " padded ", "ID:a:1", "AMQP_ULONG:7", "a,b", "topic://a?b=c"} {
		sent := &core.Message{
			ID: odd, Key: odd, Subject: odd, CorrelationID: odd, ReplyTo: odd, Body: []byte(odd), Time: time.UnixMilli(-5),
			Headers: map[string]string{
				odd: odd, "empty": "", "JMSType": "x", "JMSXGroupSeq": "-1", "JMS_AMQP_NATIVE": "true",
				"AMQ_SCHEDULED_DELAY": "soon", "scheduledJobId": "x", "content-type": "text/plain",
			},
		}
		must(t, bus.Publish(testContext(t), queue, sent))
		got := take(t, sub)
		if got.ID != odd || got.Key != odd || got.Subject != odd || got.CorrelationID != odd || got.ReplyTo != odd ||
			string(got.Body) != odd || !got.Time.Equal(sent.Time) || !maps.Equal(got.Headers, sent.Headers) {
			t.Errorf("sent %q, got %+v", odd, got)
		}
	}
}

// Rule 29, to go-amqp.
func TestAMQPReadsWhatFerryWrites(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, name, sent := openBus(t, b.URL), unique("to-amqp"), sample()
	must(t, bus.Declare(ctx, core.Queue(name)))
	must(t, bus.Publish(ctx, core.AttachQueue(name), sent))

	messages, err := receivePlain(ctx, b.Addr(brokers.Plain), name, 1)
	must(t, err)
	got, p := messages[0], messages[0].Properties
	if !got.Header.Durable || !bytes.Equal(got.GetData(), sent.Body) || *p.GroupID != sent.Key || *p.Subject != sent.Subject ||
		p.CorrelationID != sent.CorrelationID || *p.ReplyTo != sent.ReplyTo || !p.CreationTime.Equal(sent.Time) {
		t.Errorf("got %+v with %+v", got, p)
	}
	want := map[string]any{"region": "eu", "total": "120", "content-type": "text/plain", "ferry-id": "order-1", "ferry-time": "1700000000123"}
	if !maps.Equal(got.ApplicationProperties, want) {
		t.Errorf("got properties %v, want %v", got.ApplicationProperties, want)
	}
}

// Rule 29, from go-amqp.
func TestReadsWhatAMQPWrites(t *testing.T) {
	t.Parallel()
	b, name := backend.Broker(t), unique("from-amqp")
	sub := subscribe(t, openBus(t, b.URL), core.Queue(name))
	for _, c := range []struct {
		sent     *amqp.Message
		id, body string
		headers  map[string]string
	}{
		{sent: &amqp.Message{Value: "text", Properties: &amqp.MessageProperties{MessageID: uint64(7)}}, id: "7", body: "text"},
		{sent: &amqp.Message{Value: map[string]any{"n": int32(1)}, Properties: &amqp.MessageProperties{MessageID: "m"}}, id: "m", body: `{"n":1}`},
		{
			sent: &amqp.Message{
				Data:                  [][]byte{[]byte("a"), []byte("b")},
				Properties:            &amqp.MessageProperties{MessageID: amqp.UUID{15: 1}, ContentType: new("application/json")},
				ApplicationProperties: map[string]any{"u": uint16(3), "raw": []byte("x"), "at": time.Unix(0, 0), "none": nil},
			},
			id: "00000000-0000-0000-0000-000000000001", body: "ab",
			headers: map[string]string{"content-type": "application/json", "u": "3", "raw": "x", "at": "1970-01-01T00:00:00Z", "none": ""},
		},
	} {
		must(t, sendPlain(testContext(t), b.Addr(brokers.Plain), name, c.sent))
		if got := take(t, sub); got.ID != c.id || string(got.Body) != c.body || !maps.Equal(got.Headers, c.headers) {
			t.Errorf("got %+v, want ID %q, body %q and headers %q", got, c.id, c.body, c.headers)
		}
	}
}

func TestCallsAPlainResponder(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	name := unique("plain-server")
	client, err := rpc.NewClient(ctx, openBus(t, b.URL))
	must(t, err)
	defer client.Close(ctx)

	answered := make(chan error, 1)
	go func() {
		requests, err := receivePlain(ctx, b.Addr(brokers.Plain), name, 1)
		if err == nil {
			p := requests[0].Properties
			err = sendPlain(ctx, b.Addr(brokers.Plain), *p.ReplyTo,
				&amqp.Message{Value: "pong", Properties: &amqp.MessageProperties{CorrelationID: p.CorrelationID}})
		}
		answered <- err
	}()
	reply, err := client.Call(ctx, core.Queue(name), &core.Message{Body: []byte("ping")})
	must(t, <-answered)
	if err != nil || string(reply.Body) != "pong" {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestServesAJMSCaller(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, requests, replies := openBus(t, urlOf(b, brokers.JMSTransformer)), unique("requests"), "queue://"+unique("replies")
	router := core.NewRouter(bus)
	router.Handle(core.Queue(requests), rpc.Serve(bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
		return &core.Message{Body: bytes.ToUpper(m.Body)}, nil
	}))
	must(t, router.Start(ctx))

	must(t, b.JMSSend(ctx, "queue://"+requests, brokers.JMSMessage{Text: true, Body: []byte("ping"), CorrelationID: "c-9", ReplyTo: replies}))
	got, err := b.JMSReceive(ctx, replies, 1, patience)
	if err != nil || len(got) != 1 || string(got[0].Body) != "PING" || got[0].CorrelationID != "c-9" {
		t.Errorf("got %+v, %v", got, err)
	}
}
