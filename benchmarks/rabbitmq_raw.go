package main

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	rabbitPrefetch = 1024
	rabbitAckBatch = 128
)

var quorum = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}

// declareQuorumQueue returns the channel that it used.
func declareQuorumQueue(s *session) *amqp.Channel {
	ch := rawRabbit{}.channel(s)
	must(ch.QueueDeclare(s.name, true, false, false, false, quorum))
	s.removing(func(context.Context) error {
		_, err := ch.QueueDelete(s.name, false, false, false)
		return err
	})
	return ch
}

// rawRabbit is amqp091-go. It flushes for each publish, unless its writes are joined.
type rawRabbit struct{ joined bool }

func (r rawRabbit) channel(s *session) *amqp.Channel {
	var config amqp.Config
	if r.joined {
		config.Dial = dialJoining
	}
	return must(closing(s, must(amqp.DialConfig(s.url, config))).Channel())
}

func (s *session) publishing(seq int) *amqp.Publishing {
	m := &amqp.Publishing{Headers: newAnyHeaders(), Body: newBody(seq), DeliveryMode: amqp.Persistent}
	if s.identified {
		id := identity()
		m.MessageId, m.Timestamp = id[0][1], time.Now()
		for _, h := range id {
			m.Headers[h[0]] = h[1]
		}
	}
	return m
}

// publishConfirmed sends n messages, and then waits for their confirms.
func publishConfirmed(ch *amqp.Channel, n int, message func(i int) (queue string, m *amqp.Publishing)) (err error) {
	confirms := make([]*amqp.DeferredConfirmation, n)
	for i := range confirms {
		queue, m := message(i)
		if confirms[i], err = ch.PublishWithDeferredConfirm("", queue, true, false, *m); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return errors.New("a message was not confirmed")
		}
	}
	return nil
}

func (r rawRabbit) open(s *session) client {
	declareQuorumQueue(s)
	ch := r.channel(s)
	check(ch.Confirm(false))
	return client{
		publish: sending(s.publishing, func(msgs []*amqp.Publishing) error {
			return publishConfirmed(ch, len(msgs), func(i int) (string, *amqp.Publishing) { return s.name, msgs[i] })
		}),
		consume: func(handle func([]byte)) {
			ch := r.channel(s)
			check(ch.Qos(rabbitPrefetch, 0, false))
			handled := make(chan uint64, rabbitPrefetch)
			s.spawn(1, func() error { return ackInBatches(s.ctx, ch, handled) })
			receiving(s, s.workers(1), must(ch.Consume(s.name, "", false, false, false, false, nil)), func(d amqp.Delivery) error {
				handle(d.Body)
				handled <- d.DeliveryTag
				return nil
			})
		},
	}
}

// ackInBatches acks up to the first delivery that is not yet handled.
func ackInBatches(ctx context.Context, ch *amqp.Channel, handled <-chan uint64) error {
	var done [rabbitPrefetch]bool
	var acked, upTo uint64
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		least := uint64(rabbitAckBatch)
		select {
		case tag := <-handled:
			for done[tag%rabbitPrefetch] = true; done[(upTo+1)%rabbitPrefetch]; upTo++ {
				done[(upTo+1)%rabbitPrefetch] = false
			}
		case <-ticker.C:
			least = 1
		case <-ctx.Done():
			return nil
		}
		if upTo-acked >= least {
			if err := ch.Ack(upTo, true); err != nil {
				return err
			}
			acked = upTo
		}
	}
}

func listenPrivately(s *session, ch *amqp.Channel, queue string, handle func(amqp.Delivery) error) {
	must(ch.QueueDeclare(queue, false, true, true, false, nil))
	receiving(s, 1, must(ch.Consume(queue, "", true, false, false, false, nil)), handle)
}

// rabbitCaller has its replies come to a transient queue, and does not ack them.
func rabbitCaller(s *session, send func(*amqp.Publishing) error) client {
	var board switchboard
	replies := s.name + "_replies"
	listenPrivately(s, rawRabbit{joined: true}.channel(s), replies, func(d amqp.Delivery) error { board.answer(d.Body); return nil })
	return client{call: calling(s.publishing, func(m *amqp.Publishing) ([]byte, error) {
		m.ReplyTo = replies
		return board.call(s.ctx, m.Body, func() error { return send(m) })
	})}
}

func openTransientRPC(s *session) client {
	server, caller := rawRabbit{joined: true}.channel(s), rawRabbit{joined: true}.channel(s)
	listenPrivately(s, server, s.name, func(d amqp.Delivery) error {
		return server.Publish("", d.ReplyTo, false, false, amqp.Publishing{Body: d.Body})
	})
	return rabbitCaller(s, func(m *amqp.Publishing) error {
		m.DeliveryMode = amqp.Transient
		return caller.Publish("", s.name, false, false, *m)
	})
}

// openConfirmedRPC gives Ferry's guarantees: a quorum queue confirms each request,
// which is acked once its reply is confirmed.
func openConfirmedRPC(s *session) client {
	declareQuorumQueue(s)
	server, caller := rawRabbit{joined: true}.channel(s), rawRabbit{joined: true}.channel(s)
	check(errors.Join(server.Confirm(false), caller.Confirm(false), server.Qos(rabbitPrefetch, 0, false)))
	handled := make(chan uint64, rabbitPrefetch)
	s.spawn(1, func() error { return ackInBatches(s.ctx, server, handled) })
	receiving(s, slowConcurrency, must(server.Consume(s.name, "", false, false, false, false, nil)), func(d amqp.Delivery) error {
		defer func() { handled <- d.DeliveryTag }()
		return publishConfirmed(server, 1, func(int) (string, *amqp.Publishing) { return d.ReplyTo, &amqp.Publishing{Body: d.Body} })
	})
	return rabbitCaller(s, func(m *amqp.Publishing) error {
		return publishConfirmed(caller, 1, func(int) (string, *amqp.Publishing) { return s.name, m })
	})
}

// joiningConn gathers what is written while its last write is under way.
type joiningConn struct {
	net.Conn
	mu      sync.Mutex
	pending []byte
	writing bool
}

func dialJoining(network, addr string) (net.Conn, error) {
	conn, err := amqp.DefaultDial(patience)(network, addr)
	return &joiningConn{Conn: conn}, err
}

func (c *joiningConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(c.pending, p...)
	if !c.writing {
		c.writing = true
		go c.flush()
	}
	return len(p), nil
}

func (c *joiningConn) flush() {
	var out []byte
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) > 0 {
		out, c.pending = c.pending, out[:0]
		c.mu.Unlock()
		if _, err := c.Conn.Write(out); err != nil {
			c.Close() // The reader reports it.
		}
		c.mu.Lock()
	}
	c.pending, c.writing = out[:0], false
}
