package main

import (
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	_ "github.com/ferry/ferry/drivers/builtin/remote"
	"github.com/ferry/ferry/drivers/builtin/server"
)

func serverCases() []benchmark {
	const setting = " Both servers run in this process, listen on loopback, and sync each write."
	ours := ferry{url: startFerryServer}
	contenders := []contender{
		ours.contender(),
		{family: jetStreamFamily, variant: "defaults", open: jetStream{tcp: true}.open},
		{family: jetStreamFamily, variant: "tuned", open: jetStream{tcp: true, tuned: true}.open},
	}
	return []benchmark{
		{
			name: "serve/publish-" + byCallers(64), about: "Confirmed publishes." + setting,
			load: publishing(64, 1), contenders: contenders, targets: targets(target(10, jetStreamFamily)),
		},
		{
			name: "serve/drain", about: "An empty handler drains a backlog, and acks." + setting,
			load: draining(), contenders: contenders, targets: targets(target(2, jetStreamFamily)),
		},
		{
			name: "serve/rpc-" + byCallers(64), about: "Requests are stored, except by NATS core, which is only a limit." + setting,
			load: requesting(64),
			contenders: []contender{
				ours.caller(),
				{family: jetStreamFamily, variant: "defaults", open: jetStream{tcp: true}.openRPC},
				{family: jetStreamFamily, variant: "tuned", open: jetStream{tcp: true, tuned: true}.openRPC},
				{family: natsFamily, open: natsCore{tcp: true}.openRPC},
			},
			targets: targets(target(5, jetStreamFamily)),
		},
	}
}

// openRPC stores each request in the stream, and answers through NATS core.
func (j jetStream) openRPC(s *session) client {
	js, stream := j.connect(s)
	conn, inbox := js.Conn(), nats.NewInbox()
	var board switchboard
	must(conn.Subscribe(inbox, func(m *nats.Msg) { board.answer(m.Data) }))
	j.consume(s, stream, func(m jetstream.Msg) { s.failIf(conn.Publish(m.Headers().Get("reply-to"), m.Data())) })
	return client{call: calling(s.natsMessage, func(m *nats.Msg) ([]byte, error) {
		m.Header.Set("reply-to", inbox)
		return board.call(s.ctx, m.Data, func() error {
			_, err := js.PublishMsg(s.ctx, m)
			return err
		})
	})}
}

// startFerryServer runs what `ferry serve` does, and returns its URL.
func startFerryServer(s *session) string {
	srv := must(server.Start(s.ctx, server.Options{Dir: s.dir(), Address: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}))
	s.shutDown(srv.Shutdown)
	return "ferry://" + srv.Addr().String()
}
