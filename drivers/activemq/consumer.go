package activemq

import (
	"context"
	"log/slog"
	"sync"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

// consumer reads one queue. It never rejects or releases a message, so the
// broker's redelivery limit never applies: what is not acked returns when the
// link closes.
type consumer struct {
	cn     *conn
	lose   func(error)
	ready  chan driver.Delivery // has room for all the credit
	acks   *queuekit.Acks
	stop   context.CancelFunc
	pumped chan struct{}

	// receiver is replaced only by the pump, before the first delivery.
	receiver *amqp.Receiver

	mu   sync.Mutex
	held map[uint64]*amqp.Message
}

func startConsumer(cn *conn, receiver *amqp.Receiver, exclusive bool, window int, log *slog.Logger, lose func(error)) (queuekit.Consumer, error) {
	batch := queuekit.AckBatch(window)
	running, stop := context.WithCancel(context.Background())
	c := &consumer{
		cn: cn, lose: lose, receiver: receiver, stop: stop,
		ready:  make(chan driver.Delivery, window+batch),
		pumped: make(chan struct{}),
		held:   map[uint64]*amqp.Message{},
	}
	c.acks = queuekit.NewAcks(batch, c.accept)
	started := cn.spawn(func() {
		defer close(c.pumped)
		if err := c.pump(running, exclusive, log); running.Err() == nil {
			lose(classify(cn.checkSession(err)))
		}
	})
	if !started {
		stop()
		c.acks.Close()
		return nil, errConnClosed
	}
	return c, nil
}

// pump moves messages to ready until ctx ends or the link fails.
func (c *consumer) pump(ctx context.Context, exclusive bool, log *slog.Logger) error {
	credit := uint32(cap(c.ready))
	var first *amqp.Message
	if exclusive {
		var err error
		if first, err = c.receiveOldest(ctx, log); err != nil {
			return err
		}
		credit--
	}
	if err := c.receiver.IssueCredit(credit); err != nil {
		return err
	}
	var receipt uint64
	if first != nil {
		c.offer(receipt, first)
	}
	for {
		m, err := receive(ctx, c.receiver)
		if err != nil {
			return err
		}
		receipt++
		c.offer(receipt, m)
	}
}

func (c *consumer) offer(receipt uint64, m *amqp.Message) {
	marker, record := isMarker(m), decode(m)
	// Only its identity is needed for the ack.
	m.Properties, m.ApplicationProperties, m.Data, m.Sequence, m.Value = nil, nil, nil, nil, nil
	c.mu.Lock()
	c.held[receipt] = m
	c.mu.Unlock()
	if marker {
		c.acks.Ack(receipt)
	} else {
		c.ready <- driver.Delivery{Record: record, Receipt: receipt}
	}
}

func (c *consumer) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	return queuekit.Fetch(ctx, c.ready, into)
}

func (c *consumer) Ack(receipt uint64) { c.acks.Ack(receipt) }

func (c *consumer) accept(receipts []uint64) {
	var accepted uint32
	for _, receipt := range receipts {
		c.mu.Lock()
		m := c.held[receipt]
		delete(c.held, receipt)
		c.mu.Unlock()
		if m == nil {
			continue
		}
		if err := c.receiver.AcceptMessage(untilBroken, m); err != nil {
			c.lose(err)
			return
		}
		accepted++
	}
	if accepted > 0 {
		if err := c.receiver.IssueCredit(accepted); err != nil {
			c.lose(err)
		}
	}
}

// Close relies on the broker to take a connection's frames in order, and to
// store each ack before it reads on: its answer to the detach confirms them all.
func (c *consumer) Close(ctx context.Context) error {
	c.stop()
	done := make(chan error, 1)
	release := func() {
		<-c.pumped
		c.acks.Close()
		done <- c.receiver.Close(untilBroken)
	}
	if !c.cn.spawn(release) {
		release() // Nothing blocks for long on a connection that is closing.
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
