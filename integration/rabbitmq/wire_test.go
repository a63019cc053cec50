package rabbitmq_test

import (
	"context"
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

func TestPlainClientReadsNativeFields(t *testing.T) {
	r := newRig(t)
	bus, topic := r.open(), core.Topic(r.name("orders"))
	r.must(bus.Declare(r.ctx, topic.Group("other")))
	queue := r.declarePlain(r.name("legacy"), nil)
	r.must(r.ch.QueueBind(queue, "eu.*", string(topic), false, nil))

	r.must(bus.Publish(r.ctx, topic, &core.Message{
		ID: "id", Key: "key", Subject: "eu.paid", CorrelationID: "correlation", ReplyTo: "back", Body: []byte("\x00body"),
		Time: time.UnixMilli(1_700_000_000_123), Headers: map[string]string{"x-request-id": "7", "content-type": "text/plain", "amqp-type": "Paid"},
	}))
	d := r.consumePlain(queue)()
	got := [...]any{d.MessageId, d.RoutingKey, d.CorrelationId, d.ReplyTo, string(d.Body), d.Timestamp.Unix(), d.ContentType, d.Type, d.DeliveryMode, d.Headers["x-request-id"], d.Headers["ferry-key"]}
	want := [...]any{"id", "eu.paid", "correlation", "back", "\x00body", int64(1_700_000_000), "text/plain", "Paid", amqp.Persistent, "7", "key"}
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPlainClientPublishesToEveryGroup(t *testing.T) {
	r := newRig(t)
	bus, topic := r.open(), core.Topic(r.name("orders"))
	subs := []*core.Subscription{r.subscribe(bus, topic.Group("a")), r.subscribe(bus, topic.Group("b")), r.subscribe(bus, topic.Live())}

	at := time.Unix(1_700_000_000, 0)
	r.publishPlain(string(topic), "eu.paid", amqp.Publishing{
		MessageId: "id", CorrelationId: "correlation", ReplyTo: "back", Timestamp: at, ContentType: "text/plain", AppId: "shop", Body: []byte("body"),
		Headers: amqp.Table{
			"small": int8(-3), "long": int64(1) << 60, "real": 2.5, "price": amqp.Decimal{Scale: 2, Value: -1050}, "flag": false, "null": nil,
			"bytes": []byte("\xff"), "when": at, "list": []any{int32(1), "two"}, "table": amqp.Table{"b": amqp.Table{"c": true}, "a": at},
			"ferry-shard": "no such shard",
		},
	})
	want := map[string]string{
		"content-type": "text/plain", "amqp-app-id": "shop",
		"small": "-3", "long": "1152921504606846976", "real": "2.5", "price": "-10.50", "flag": "false", "null": "",
		"bytes": "\xff", "when": "2023-11-14T22:13:20Z", "list": `[1,"two"]`, "table": `{"a":"2023-11-14T22:13:20Z","b":{"c":true}}`,
	}
	for _, sub := range subs {
		d := r.receive(sub)
		if [...]string{d.ID, d.Subject, d.CorrelationID, d.ReplyTo, string(d.Body)} != [...]string{"id", "eu.paid", "correlation", "back", "body"} ||
			!d.Time.Equal(at) || !maps.Equal(d.Headers, want) {
			t.Errorf("got %+v", d.Message)
		}
		d.Ack()
	}
}

func TestHeadersDoNotSteerTheBroker(t *testing.T) {
	r := newRig(t)
	bus, queue, bystander := r.open(), core.Queue(r.name("jobs")), r.declarePlain(r.name("bystander"), nil)
	sent := &core.Message{ReplyTo: "amq.rabbitmq.reply-to", Headers: map[string]string{"CC": bystander, "BCC": bystander, "x-death": "no", "x-delivery-count": "9"}}
	r.must(bus.Publish(r.ctx, queue, sent))
	for range 2 {
		sub := r.subscribe(bus, queue)
		if d := r.receive(sub); !maps.Equal(d.Headers, sent.Headers) || d.ReplyTo != sent.ReplyTo {
			t.Errorf("got %+v", d.Message)
		}
		r.must(sub.Close(r.ctx))
	}
	if n := r.ready(bystander); n != 0 {
		t.Errorf("%d copies went to another queue", n)
	}
}

func TestPlainClientCallsFerry(t *testing.T) {
	r := newRig(t)
	bus, queue := r.open(), core.Queue(r.name("echo"))
	router := core.NewRouter(bus)
	router.Handle(queue, rpc.Serve(bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
		return &core.Message{Body: append([]byte("re: "), m.Body...)}, nil
	}))
	r.must(router.Start(r.ctx))

	private, err := r.ch.QueueDeclare("", false, true, true, false, nil)
	r.must(err)
	for _, replyTo := range []string{private.Name, "amq.rabbitmq.reply-to"} {
		next := r.consumePlain(replyTo)
		r.publishPlain("", string(queue), amqp.Publishing{ReplyTo: replyTo, CorrelationId: "call-\xff", Body: []byte("hi")})
		if d := next(); d.CorrelationId != "call-\xff" || string(d.Body) != "re: hi" {
			t.Errorf("through %s: got %q for %q", replyTo, d.Body, d.CorrelationId)
		}
	}
}

func TestFerryCallsPlainServer(t *testing.T) {
	r := newRig(t)
	queue := r.declarePlain(r.name("echo"), nil)
	client, err := rpc.NewClient(r.ctx, r.open())
	r.must(err)
	defer client.Close(r.ctx)

	done := make(chan struct{})
	go func() {
		defer close(done)
		reply, err := client.Call(r.ctx, core.AttachQueue(queue), &core.Message{Body: []byte("hi")})
		if err != nil || string(reply.Body) != "re: hi" {
			t.Errorf("got %+v, %v", reply, err)
		}
	}()
	d := r.consumePlain(queue)()
	r.publishPlain("", d.ReplyTo, amqp.Publishing{CorrelationId: d.CorrelationId, Body: append([]byte("re: "), d.Body...)})
	<-done
}
