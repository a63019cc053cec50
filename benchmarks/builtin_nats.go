package main

import (
	"errors"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	natsFamily      = "NATS core"
	jetStreamFamily = "JetStream"
)

// startNATS runs a server in this process, and returns a function that connects to it.
func startNATS(s *session, tcp bool, options server.Options) func() *nats.Conn {
	options.Host, options.Port, options.DontListen = "127.0.0.1", server.RANDOM_PORT, !tcp
	options.NoLog, options.NoSigs = true, true
	srv := must(server.NewServer(&options))
	srv.Start()
	s.onClose(func() { srv.Shutdown(); srv.WaitForShutdown() })
	if !srv.ReadyForConnections(patience) {
		check(errors.New("NATS did not start"))
	}
	return func() *nats.Conn {
		var via []nats.Option
		if !tcp {
			via = append(via, nats.InProcessServer(srv))
		}
		conn := must(nats.Connect(srv.ClientURL(), via...))
		s.onClose(conn.Close)
		return conn
	}
}

func (s *session) natsMessage(seq int) *nats.Msg {
	m := &nats.Msg{Subject: s.name, Data: newBody(seq), Header: make(nats.Header, len(headers))}
	for _, h := range headers {
		m.Header.Set(h[0], h[1])
	}
	if s.keyed {
		m.Header.Set(keyHeader, s.key(seq))
	}
	return m
}

type natsCore struct {
	tcp bool
	// apart gives the subscriber a connection of its own.
	apart bool
}

func (n natsCore) connect(s *session) (conn *nats.Conn, subscribe func(nats.MsgHandler)) {
	connect := startNATS(s, n.tcp, server.Options{})
	conn = connect()
	return conn, func(h nats.MsgHandler) {
		subscriber := conn
		if n.apart {
			subscriber = connect()
		}
		must(subscriber.Subscribe(s.name, h))
		check(subscriber.Flush())
	}
}

func (n natsCore) open(s *session) client {
	conn, subscribe := n.connect(s)
	return client{
		publish: sending(s.natsMessage, oneByOne(conn.PublishMsg)),
		consume: func(handle func([]byte)) { subscribe(func(m *nats.Msg) { handle(m.Data) }) },
	}
}

func (n natsCore) openRPC(s *session) client {
	conn, subscribe := n.connect(s)
	subscribe(func(m *nats.Msg) { s.failIf(m.Respond(m.Data)) })
	return client{call: calling(s.natsMessage, func(m *nats.Msg) ([]byte, error) {
		reply, err := conn.RequestMsgWithContext(s.ctx, m)
		if err != nil {
			return nil, err
		}
		return reply.Data, nil
	})}
}

// jetStream syncs every write. Tuned, it publishes a batch atomically, and
// pulls more at a time with one ack for many messages.
type jetStream struct{ tcp, tuned bool }

func (j jetStream) connect(s *session) (jetstream.JetStream, jetstream.Stream) {
	// Syncing while a backlog is filled would only make the run longer.
	conn := startNATS(s, j.tcp, server.Options{JetStream: true, StoreDir: s.dir(), SyncAlways: !s.filling})()
	js := must(jetstream.New(conn))
	return js, must(js.CreateOrUpdateStream(s.ctx, jetstream.StreamConfig{Name: s.name, Storage: jetstream.FileStorage, AllowAtomicPublish: j.tuned}))
}

func (j jetStream) open(s *session) client {
	js, stream := j.connect(s)
	return client{
		publish: sending(s.natsMessage, func(msgs []*nats.Msg) error {
			switch {
			case len(msgs) == 1:
				_, err := js.PublishMsg(s.ctx, msgs[0])
				return err
			case j.tuned && !s.filling:
				return publishAtomically(s, js, msgs)
			}
			return publishPipelined(js, msgs)
		}),
		consume: func(handle func([]byte)) {
			j.consume(s, stream, func(m jetstream.Msg) { handle(m.Data()) })
		},
	}
}

func (j jetStream) consume(s *session, stream jetstream.Stream, handle func(jetstream.Msg)) {
	config, ackEvery := jetstream.ConsumerConfig{Durable: "handlers", AckPolicy: jetstream.AckExplicitPolicy}, 1
	var options []jetstream.PullConsumeOpt
	if j.tuned {
		config.AckPolicy, config.MaxAckPending, ackEvery = jetstream.AckAllPolicy, 1<<16, 256
		options = append(options, jetstream.PullMaxMessages(4096))
	}
	handled := 0
	consuming := must(must(stream.CreateConsumer(s.ctx, config)).Consume(func(m jetstream.Msg) {
		handle(m)
		if handled++; handled%ackEvery == 0 {
			s.failIf(m.Ack())
		}
	}, options...))
	s.onClose(consuming.Stop)
}

func publishPipelined(js jetstream.JetStream, msgs []*nats.Msg) (err error) {
	acks := make([]jetstream.PubAckFuture, len(msgs))
	for i, m := range msgs {
		if acks[i], err = js.PublishMsgAsync(m); err != nil {
			return err
		}
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		}
	}
	return nil
}

func publishAtomically(s *session, js jetstream.JetStream, msgs []*nats.Msg) error {
	id, last := strconv.Itoa(seqOf(msgs[0].Data)), msgs[len(msgs)-1]
	for i, m := range msgs {
		m.Header.Set(server.JSBatchId, id)
		m.Header.Set(server.JSBatchSeq, strconv.Itoa(i+1))
	}
	if err := oneByOne(js.Conn().PublishMsg)(msgs[:len(msgs)-1]); err != nil {
		return err
	}
	last.Header.Set(server.JSBatchCommit, "1")
	_, err := js.PublishMsg(s.ctx, last)
	return err
}
