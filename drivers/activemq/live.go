package activemq

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

// A stock broker drops a topic's messages without a word once 1,000 wait for
// credit. So a live subscriber gives ample credit and always reads, and does the
// dropping itself, where it can be reported.
const (
	liveCredit       = 1 << 20
	liveBacklog      = 10_000
	liveBacklogBytes = 32 << 20
)

// liveConsumer reads a topic and its shards through one link.
type liveConsumer struct {
	cn       *conn
	receiver *amqp.Receiver
	member   driver.Member
	stop     context.CancelFunc

	ready          chan driver.Delivery
	bytes, dropped atomic.Int64
}

func (m *membership) openLive(ctx context.Context, l layout, lose func(error)) (queuekit.Consumer, error) {
	address := topicScheme + composite(l.main)
	if l.stem != "" {
		address += l.stem + "*"
	}
	receiver, err := m.attach(ctx, address, amqp.ReceiverOptions{Credit: liveCredit, RequestedSenderSettleMode: presettled})
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.Background())
	c := &liveConsumer{
		cn: m.cn, receiver: receiver, member: m.member, stop: stop,
		ready: make(chan driver.Delivery, max(m.req.Window, liveBacklog)),
	}
	started := m.cn.spawn(func() {
		if err := c.pump(running); running.Err() == nil {
			lose(m.cn.checkSession(err))
		}
	})
	if !started {
		stop()
		return nil, errConnClosed
	}
	return c, nil
}

func (c *liveConsumer) pump(ctx context.Context) error {
	for {
		m, err := receive(ctx, c.receiver)
		if err != nil {
			return err
		}
		if len(c.ready) == cap(c.ready) || c.bytes.Load() >= liveBacklogBytes {
			c.dropped.Add(1)
			continue
		}
		record := decode(m)
		c.bytes.Add(int64(record.Size()))
		c.ready <- driver.Delivery{Record: record}
	}
}

// Fetch also reports gaps: unlike the pump, it never outlives the membership.
func (c *liveConsumer) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	if n := c.dropped.Swap(0); n > 0 {
		c.member.Gap(fmt.Errorf("ferry: the live subscriber fell behind and missed %d messages", n))
	}
	n, err := queuekit.Fetch(ctx, c.ready, into)
	for _, d := range into[:n] {
		c.bytes.Add(-int64(d.Record.Size()))
	}
	return n, err
}

func (*liveConsumer) Ack(uint64) {}

func (c *liveConsumer) Close(ctx context.Context) error {
	c.stop()
	return c.cn.do(ctx, func() error { return c.receiver.Close(untilBroken) })
}
