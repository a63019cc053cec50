package conformance

import (
	"bytes"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var fieldCases = []Case{
	newCase("fields/byte-for-byte", byteForByte, 4),
	newCase("fields/survive-retry-and-dead-letter", surviveRetryAndDeadLetter, 4, 12),
	newCase("fields/handler-owns-its-message", handlerOwnsItsMessage, 3),
}

// awkward returns messages that some broker or client would like to change.
func awkward() []*core.Message {
	var every []byte
	for b := range 256 {
		every = append(every, byte(b))
	}
	// Names that mean something to one broker or another.
	claimed := map[string]string{}
	for _, name := range strings.Fields("x-death x-delay x-delivery-count CC BCC KEYS TAGS DELAY WAIT UNIQ_KEY TIMER_DELAY_SEC " +
		"__transactionId__ JMSType JMSXGroupID JMSXDeliveryCount AMQ_SCHEDULED_DELAY scheduledJobId content-type Case case") {
		claimed[name] = "3600000"
	}
	msgs := []*core.Message{
		{ID: "nil body"},
		{ID: "empty body", Body: []byte{}, Headers: map[string]string{"traceparent": "00-01"}},
		{ID: "claimed names", Headers: claimed, Body: every},
		{ID: "text type", Headers: map[string]string{"content-type": "text/plain", "empty": ""}, Body: []byte("\xff\xfe")},
		{ID: "epoch", Time: time.UnixMilli(0)},
		{ID: "before 1970", Time: time.UnixMilli(-86_400_123)},
		{ID: "long ago", Time: time.UnixMilli(1_000_000_000_123)},
		{ID: "far ahead", Time: time.UnixMilli(7_000_000_000_456)},
	}
	for _, text := range []string{"plain", " a b\t\r\n", "größe 注文 🚢", "\x00\x01\x02", "\xff\xc3(", "a.*.#||b", "007", string(every[1:])} {
		msgs = append(msgs, &core.Message{
			ID: text, Key: text, Subject: text, CorrelationID: text, ReplyTo: text,
			Headers: map[string]string{text: text, "value": text}, Body: []byte(text),
		})
	}
	return msgs
}

// sameMessage ignores the headers that Ferry adds, and a Time that was left to it.
func (t *T) sameMessage(got, want *core.Message) {
	check := func(field string, ok bool, got, want any) {
		t.check(ok, "%s: got %.100q, want %.100q", field, got, want)
	}
	text := func(field, got, want string) { check(field, got == want, got, want) }
	text("ID", got.ID, want.ID)
	text("Key", got.Key, want.Key)
	text("Subject", got.Subject, want.Subject)
	text("CorrelationID", got.CorrelationID, want.CorrelationID)
	text("ReplyTo", got.ReplyTo, want.ReplyTo)
	check("Body", bytes.Equal(got.Body, want.Body), got.Body, want.Body)
	check("Time", want.Time.IsZero() || got.Time.Equal(want.Time), got.Time, want.Time)
	headers := maps.Clone(got.Headers)
	maps.DeleteFunc(headers, func(name, _ string) bool { return strings.HasPrefix(name, driver.HeaderPrefix+"dead-") })
	for name, value := range want.Headers {
		arrived, ok := headers[name]
		t.check(ok && arrived == value, "header %.40q of %.40q: got %.40q (present: %t), want %.40q", name, want.ID, arrived, ok, value)
		delete(headers, name)
	}
	t.check(len(headers) == 0, "%.40q gained headers %.40q", want.ID, headers)
}

func (t *T) sameMessages(got, want []*core.Message) {
	t.sameIDs("messages", idsOf(got), idsOf(want))
	for _, g := range got {
		for _, w := range want {
			if g.ID == w.ID {
				t.sameMessage(g, w)
			}
		}
	}
}

func byteForByte(t *T) {
	bus, msgs := t.Open(), awkward()
	subs := []*core.Subscription{t.subscribe(bus, jobs), t.subscribe(bus, billing), t.subscribe(bus, orders.Live())}
	t.publish(bus, jobs, msgs...)
	t.publish(bus, orders, msgs...)
	for _, sub := range subs {
		t.sameMessages(t.take(sub, len(msgs)), msgs)
	}
}

func surviveRetryAndDeadLetter(t *T) {
	bus, msgs := t.Open(), awkward()
	w := t.watch(bus, jobs, fail, tries(2))
	t.publish(bus, jobs, msgs...)
	t.sameMessages(t.deadLetters(bus, jobs, len(msgs)), msgs)
	for _, m := range msgs {
		t.sameMessage(w.awaitCalls(m.ID, 2)[1].Message, m)
	}
}

func handlerOwnsItsMessage(t *T) {
	bus := t.Open()
	t.declare(bus, shipping)
	w := t.watch(bus, billing, func(_ context.Context, m *core.Message) error {
		clear(m.Body)
		m.Headers["h"], m.Headers["added"] = "changed", "x"
		m.ID, m.Key, m.Subject = "changed", "changed", "changed"
		return errHandler
	}, tries(2))
	msgs := series("m", 2, "", "k")
	for _, m := range msgs {
		m.Headers = map[string]string{"h": "v"}
	}
	t.publish(bus, orders, msgs...)
	for _, m := range msgs {
		t.sameMessage(w.awaitCalls(m.ID, 2)[1].Message, m)
	}
	t.sameMessages(t.deadLetters(bus, billing, 2), msgs)
	t.sameMessages(t.take(t.subscribe(bus, shipping), 2), msgs)
}
