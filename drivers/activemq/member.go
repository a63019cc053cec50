package activemq

import (
	"context"
	"strings"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

// noteCredit is how many announcements may be on their way to a member.
const noteCredit = 256

func (c *client) Consume(ctx context.Context, req driver.Membership, member driver.Member) error {
	if err := c.names.checkAttached(req.Source); err != nil {
		return err
	}
	cn, err := c.receiving.Get(ctx)
	if err != nil {
		return err
	}
	link := &membership{client: c, cn: cn, req: req, member: member, presence: topicScheme + c.names.presence(req.Source)}
	return queuekit.Consume(ctx, link, req, member, c.cfg.Logger)
}

// membership implements [queuekit.Link].
type membership struct {
	client *client
	cn     *conn
	req    driver.Membership
	member driver.Member

	presence     string
	notes        *amqp.Receiver
	replyAddress string
}

func (m *membership) Open(ctx context.Context, shard int, lose func(error)) (queuekit.Consumer, error) {
	src := m.req.Source
	l := m.client.names.layout(src)
	if src.Kind == driver.Topic && !src.Durable() {
		return m.openLive(ctx, l, lose)
	}
	address, options := l.address(shard), amqp.ReceiverOptions{Credit: manualCredit}
	exclusive := shard != driver.AnyShard || src.Attached && strings.HasSuffix(src.Name, exclusiveOption)
	if exclusive {
		address += exclusiveOption
	}
	if src.Kind == driver.Reply {
		options.DynamicAddress, options.SourceCapabilities = true, []string{"temporary-queue"}
	}
	receiver, err := m.attach(ctx, address, options)
	if err != nil {
		return nil, err
	}
	if src.Kind == driver.Reply {
		m.replyAddress = receiver.Address()
	}
	return startConsumer(m.cn, receiver, exclusive, m.req.Window, m.client.cfg.Logger, lose)
}

// attach obeys ctx, and detaches a link that opens too late.
func (m *membership) attach(ctx context.Context, address string, options amqp.ReceiverOptions) (*amqp.Receiver, error) {
	var receiver *amqp.Receiver
	attached := make(chan struct{})
	err := m.cn.do(ctx, func() (err error) {
		defer close(attached)
		receiver, err = m.cn.newReceiver(address, options)
		return err
	})
	if err == nil {
		return receiver, nil
	}
	m.cn.spawn(func() {
		if <-attached; receiver != nil {
			_ = receiver.Close(untilBroken)
		}
	})
	return nil, err
}

func (m *membership) ReplyAddress() string { return m.replyAddress }

func (m *membership) Listen(ctx context.Context) (err error) {
	m.notes, err = m.attach(ctx, m.presence, amqp.ReceiverOptions{Credit: noteCredit, RequestedSenderSettleMode: presettled})
	return err
}

func (m *membership) Hear(ctx context.Context) ([]byte, error) {
	note, err := receive(ctx, m.notes)
	if err != nil {
		return nil, err
	}
	return note.GetData(), nil
}

func (m *membership) Announce(ctx context.Context, note []byte) error {
	return m.client.sendOne(ctx, m.presence, amqp.NewMessage(note))
}

func (m *membership) Close(ctx context.Context) {
	if m.notes != nil {
		_ = m.cn.do(ctx, func() error { return m.notes.Close(untilBroken) })
	}
}
