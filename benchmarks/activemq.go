package main

import (
	"fmt"
	"net/url"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

func activeSuite() suite {
	contenders := []contender{
		ferry{}.contender(),
		{rawFamily, "go-amqp, defaults", rawActive(1, 1), rawActive(4, 1000)},
		{rawFamily, "go-amqp, tuned", rawActive(4, 1000), nil},
		identifying(rawActive(4, 1000)),
	}
	nearRaw := targets(target(0.9, rawFamily))
	publish := func(callers int) benchmark {
		return benchmark{
			name: "activemq/publish-" + byCallers(callers), about: "Durable messages to a queue, each accepted by the broker.",
			load: publishing(callers, 1), contenders: contenders, targets: nearRaw,
		}
	}
	return suite{broker: brokers.ActiveMQ, warmUp: contenders[2:3], cases: []benchmark{publish(1), publish(64), {
		name: "activemq/drain", about: "An empty handler drains a queue, and acks.",
		load: draining(), contenders: contenders, targets: nearRaw,
	}}}
}

func dialActive(s *session) *amqp.Session {
	options := &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}
	if user := must(url.Parse(s.url)).User; user != nil {
		password, _ := user.Password()
		options.SASLType = amqp.SASLTypePlain(user.Username(), password)
	}
	return must(closing(s, must(amqp.Dial(s.ctx, "amqp://"+s.hosts()[0], options))).NewSession(s.ctx, nil))
}

// rawActive spreads concurrent sends over connections, and receives with the given credit.
func rawActive(connections int, credit int32) opener {
	return func(s *session) client {
		senders := make([]*amqp.Sender, connections)
		for i := range senders {
			senders[i] = must(dialActive(s).NewSender(s.ctx, s.name, nil))
		}
		build := func(seq int) *amqp.Message {
			m := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, ApplicationProperties: newAnyHeaders(), Data: [][]byte{newBody(seq)}}
			if s.identified {
				m.Properties = &amqp.MessageProperties{MessageID: core.NewID(), CreationTime: new(time.Now())}
			}
			return m
		}
		return client{
			publish: sending(build, func(msgs []*amqp.Message) error {
				return sendAccepted(s, senders[seqOf(msgs[0].GetData())%connections], msgs)
			}),
			consume: func(handle func([]byte)) {
				receiver := must(dialActive(s).NewReceiver(s.ctx, s.name, &amqp.ReceiverOptions{Credit: credit}))
				s.spawn(1, func() error {
					for {
						m, err := receiver.Receive(s.ctx, nil)
						if err != nil {
							return err
						}
						handle(m.GetData())
						if err := receiver.AcceptMessage(s.ctx, m); err != nil {
							return err
						}
					}
				})
			},
		}
	}
}

func sendAccepted(s *session, sender *amqp.Sender, msgs []*amqp.Message) (err error) {
	receipts := make([]amqp.SendReceipt, len(msgs))
	for i, m := range msgs {
		if receipts[i], err = sender.SendWithReceipt(s.ctx, m, nil); err != nil {
			return err
		}
	}
	for _, receipt := range receipts {
		state, err := receipt.Wait(s.ctx)
		if err != nil {
			return err
		}
		if _, ok := state.(*amqp.StateAccepted); !ok {
			return fmt.Errorf("the broker answered %T", state)
		}
	}
	return nil
}
