package main

import (
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ferry/ferry/drivers/builtin/server"
)

// served runs what `ferry serve` does, in this process as NATS is, and reaches it over TCP.
func served(s *session) string {
	srv := must(server.Start(s.ctx, server.Options{Dir: s.dir(), Address: "127.0.0.1:0"}))
	s.shutDown(srv.Shutdown)
	return "ferry://" + srv.Addr().String()
}

func serveCases() []benchmark {
	contenders := []contender{
		ferry{url: served}.contender(),
		{family: jetStreamFamily, variant: "defaults", open: jetStream{tcp: true}.open},
		{family: jetStreamFamily, variant: "tuned", open: jetStream{tcp: true, tuned: true}.open},
	}
	return []benchmark{{
		name: "serve/publish-64-callers", about: "A publish crosses loopback TCP and returns after its fsync. JetStream always syncs.",
		load: publishing(64, 1), contenders: contenders, targets: targets(target(10, jetStreamFamily)),
	}, {
		name: "serve/drain", about: "A newly started server hands its backlog over loopback TCP to an empty handler, which acks.",
		load: draining(), contenders: contenders, targets: targets(target(2, jetStreamFamily)),
	}, {
		name: "serve/rpc-64-callers", about: "Callers wait for the echo of each request, which is stored first. NATS core stores nothing.",
		load: requesting(64),
		contenders: append(ferry{url: served}.callers(64), []contender{
			{family: jetStreamFamily, variant: "defaults", open: jetStream{tcp: true}.openRPC},
			{family: jetStreamFamily, variant: "tuned", open: jetStream{tcp: true, tuned: true}.openRPC},
			{family: natsFamily, open: natsCore{tcp: true}.openRPC},
		}...),
		targets: targets(target(5, jetStreamFamily)),
	}}
}

// openRPC stores each request and sends its reply over core NATS. The caller
// waits only for the reply, since that shows that the request was stored.
func (j jetStream) openRPC(s *session) client {
	const replyHeader = "Reply-To"
	js, stream := j.connect(s)
	conn := js.Conn()
	j.consume(s, stream, func(m jetstream.Msg) { s.failIf(conn.Publish(m.Headers().Get(replyHeader), m.Data())) })

	// Each call borrows an inbox that is subscribed already.
	inboxes := make(chan *nats.Subscription, 64)
	for range cap(inboxes) {
		inboxes <- must(conn.SubscribeSync(conn.NewInbox()))
	}
	check(conn.Flush())
	return client{call: calling(s.natsMessage, func(m *nats.Msg) ([]byte, error) {
		inbox := <-inboxes
		defer func() { inboxes <- inbox }()
		m.Header.Set(replyHeader, inbox.Subject)
		if err := conn.PublishMsg(m); err != nil {
			return nil, err
		}
		reply, err := inbox.NextMsgWithContext(s.ctx)
		if err != nil {
			return nil, err
		}
		return reply.Data, nil
	})}
}
