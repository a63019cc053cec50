// Package activemq_test tests the ActiveMQ driver on a real broker.
package activemq_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/suite"
)

var backend = suite.New(brokers.ActiveMQ)

func TestMain(m *testing.M) { os.Exit(backend.Main(m)) }

func TestConformance(t *testing.T) {
	backend.Run(t, func(target *conformance.Target, b *brokers.Broker) {
		if b == nil {
			return
		}
		target.Plain = plainClient(b.Addr(brokers.Plain))
		// The broker has no ack timeout, so this is the timeout of a silent connection.
		target.ShortTimeout = &conformance.ShortTimeout{After: 4 * time.Second, URL: urlOf(b, brokers.Plain, "idle_timeout=4s")}
		// A temporary queue goes only with its connection.
		target.DropInbox = func(context.Context, string) error {
			b.Proxy.Cut()
			b.Proxy.Restore()
			return nil
		}
	})
}

// plainClient is go-amqp alone, at a host and port.
type plainClient string

func (c plainClient) Write(ctx context.Context, queue core.Object, msgs ...conformance.PlainMessage) error {
	messages := make([]*amqp.Message, len(msgs))
	for i, m := range msgs {
		messages[i] = &amqp.Message{
			Header:                &amqp.MessageHeader{Durable: true, Priority: 4},
			ApplicationProperties: m.Headers,
			Data:                  [][]byte{m.Body},
		}
	}
	return sendPlain(ctx, string(c), queue.Name, messages...)
}

func (c plainClient) Read(ctx context.Context, queue core.Object, n int) ([]conformance.PlainMessage, error) {
	messages, err := receivePlain(ctx, string(c), queue.Name, n)
	msgs := make([]conformance.PlainMessage, len(messages))
	for i, m := range messages {
		msgs[i] = conformance.PlainMessage{Body: m.GetData(), Headers: m.ApplicationProperties}
	}
	return msgs, err
}
