package activemq_test

import (
	"bytes"
	"encoding/hex"
	"net"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// Rule 29, for a type that go-amqp cannot decode, in a message of one frame and of many.
func TestReadsAJMSChar(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	name, long := unique("char"), strings.Repeat("x", 300_000)
	must(t, b.JMSSend(ctx, "queue://"+name,
		brokers.JMSMessage{Map: map[string]any{"grade": brokers.JMSChar('é'), "n": int32(1)}},
		brokers.JMSMessage{Map: map[string]any{"grade": brokers.JMSChar('B'), "long": long}},
		brokers.JMSMessage{Text: true, Body: []byte("next")}))

	bus := openBus(t, b.URL)
	must(t, bus.Declare(ctx, core.Queue(name)))
	if peeked, err := bus.Peek(ctx, core.Queue(name), 10); err != nil || len(peeked) != 3 {
		t.Errorf("peeked at %d messages: %v", len(peeked), err)
	}
	sub := subscribe(t, bus, core.AttachQueue(name+"?consumer.exclusive=true"))
	expectBody(t, sub, `{"grade":"é","n":1}`)
	expectBody(t, sub, `{"grade":"B","long":"`+long+`"}`)
	expectBody(t, sub, "next")
}

// Rule 29, for values that other AMQP clients can write.
func TestReadsEveryAMQPType(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	bus := openBus(t, b.URL)
	for name, c := range map[string]struct{ encoded, want string }{
		"char":               {"73 0001f600", "😀"},
		"decimal32":          {"74 318004d2", "12.34"},
		"decimal64":          {"84 b1a000000000000f", "-1.5"},
		"decimal128":         {"94 3040000000000000 0000000000000007", "7"},
		"array-of-chars":     {"e0 0a 02 73 00000061 00000062", `["a","b"]`},
		"array-of-lists":     {"e0 08 02 c0 02 01 41 02 01 42", "[[true],[false]]"},
		"array-of-arrays":    {"e0 06 01 e0 03 01 54 07", "[[7]]"},
		"array-of-described": {"e0 08 02 00 a3 01 78 54 01 02", "[1,2]"},
		"described":          {"00 a3 01 78 73 00000061", "a"},
		"nested-section":     {"00 53 77 a1 01 61", "a"},
		"binary-key":         {"c1 05 02 a0 01 6b 41", `{"k":true}`},
		"list-key":           {"c1 06 02 c0 02 01 43 41", `{"[0]":true}`},
		"null-key":           {"c1 05 02 40 a1 01 61", `{"":"a"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			queue := unique(name)
			sub := subscribe(t, bus, core.Queue(queue))
			sendEncoded(t, b, queue, c.encoded, func(value any) *amqp.Message {
				m := &amqp.Message{Value: value}
				if !strings.HasSuffix(name, "-key") { // The broker refuses such keys outside the body.
					m.Annotations = amqp.Annotations{"x-opt-odd": value}
					m.Footer = m.Annotations
				}
				return m
			})
			expectBody(t, sub, c.want)
		})
	}
}

// Rule 12.
func TestDeadLettersWhatHasNoText(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	bus, name := openBus(t, b.URL), unique("no-text")
	sub, dead := subscribe(t, bus, core.Queue(name)), subscribe(t, bus, core.DeadLetters(core.Queue(name)))

	var deep any = strings.Repeat("x", 300_000)
	for range 150 {
		deep = []any{deep}
	}
	for id, value := range map[string]any{"deep": deep, "keys-of-one-text": map[any]any{"1": "a", int32(1): "b"}} {
		must(t, sendPlain(ctx, b.Addr(brokers.Plain), name,
			&amqp.Message{Value: value, Properties: &amqp.MessageProperties{MessageID: id}, ApplicationProperties: map[string]any{"region": "eu"}},
			&amqp.Message{Value: "next"}))
		expectBody(t, sub, "next")

		got := take(t, dead)
		var whole amqp.Message
		must(t, whole.UnmarshalBinary(got.Body))
		if got.ID != id || got.Headers["region"] != "eu" || whole.Properties.MessageID != id || whole.Value == nil {
			t.Errorf("%s: got the ID %q, headers %q and %d bytes", id, got.ID, got.Headers, len(got.Body))
		}
	}
}

// sendEncoded sends a value, given in hex, that go-amqp cannot write. The
// message is built around a string of the same size, which is swapped on the way out.
func sendEncoded(t *testing.T, b *brokers.Broker, to, encoded string, build func(value any) *amqp.Message) {
	t.Helper()
	ctx := testContext(t)
	value, err := hex.DecodeString(strings.ReplaceAll(encoded, " ", ""))
	must(t, err)
	standIn := strings.Repeat("~", len(value)-2)
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", b.Addr(brokers.Plain))
	must(t, err)
	swapping := swappingConn{raw, append([]byte{0xa1, byte(len(standIn))}, standIn...), value}
	conn, err := amqp.NewConn(ctx, swapping, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	must(t, err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	sender, err := session.NewSender(ctx, to, nil)
	must(t, err)
	must(t, sender.Send(ctx, build(standIn), nil))
}

type swappingConn struct {
	net.Conn
	from, to []byte
}

func (c swappingConn) Write(frame []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(frame, c.from, c.to))
}
