package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/all"
	"github.com/ferry/ferry/rpc"
)

// ferry is Ferry at its default settings, but for what a case is about.
type ferry struct {
	// url replaces the broker's.
	url func(*session) string
	// topic uses a topic with one group in place of a queue.
	topic   bool
	batches bool
	// servers is the concurrency of an RPC server, if not the default.
	servers int
	where   string
	// message and handler replace the usual message, and the handler that passes its body on.
	message func(seq int) *core.Message
	handler func(handle func([]byte)) core.Handler
	backoff core.Backoff
	// extend returns options of the bus and middleware of the router.
	extend func(*session) ([]core.Option, []core.Middleware)
}

func (f ferry) contender() contender { return contender{family: ferryFamily, open: f.open} }
func (f ferry) caller() contender    { return contender{family: ferryFamily, open: f.openRPC} }

// callers is Ferry at its defaults and, for many callers, with a handler for
// each: a handler is busy until its reply is confirmed.
func (f ferry) callers(n int) []contender {
	if n == 1 {
		return []contender{f.caller()}
	}
	roomy := f
	roomy.servers = n
	return []contender{f.caller(), {family: ferryFamily, variant: fmt.Sprintf("Concurrency(%d)", n), open: roomy.openRPC}}
}

// ferryRoute is a bus with a declared source.
type ferryRoute struct {
	bus        *core.Bus
	to         core.Destination
	from       core.Source
	middleware []core.Middleware
}

func (f ferry) connect(s *session) ferryRoute {
	r := ferryRoute{to: core.Queue(s.name), from: core.Queue(s.name)}
	var url string
	if f.url != nil {
		url = f.url(s)
	}
	var options []core.Option
	if f.extend != nil {
		options, r.middleware = f.extend(s)
	}
	r.bus = must(core.Open(s.ctx, cmp.Or(url, s.url), options...))
	s.shutDown(r.bus.Close)
	if f.topic {
		r.to, r.from = core.Topic(s.name), core.Topic(s.name).Group("handlers")
	} else {
		check(r.bus.Declare(s.ctx, r.from))
	}
	if url == "" && r.bus.Capabilities().Delete {
		s.removing(func(ctx context.Context) error { return r.bus.Delete(ctx, r.to) })
	}
	return r
}

func (r ferryRoute) start(s *session, route func(*core.Router)) {
	router := core.NewRouter(r.bus)
	router.Use(r.middleware...)
	route(router)
	check(router.Start(s.ctx))
	s.shutDown(router.Shutdown)
}

func (s shape) ferryMessage(seq int) *core.Message {
	return &core.Message{Key: s.key(seq), Headers: newHeaders(), Body: newBody(seq)}
}

func (f ferry) open(s *session) client { return f.client(s, f.connect(s)) }

func (f ferry) client(s *session, r ferryRoute) client {
	var options []core.SubscribeOption
	if s.slow {
		options = append(options, core.Concurrency(slowConcurrency))
	}
	if f.where != "" {
		options = append(options, core.Where(f.where))
	}
	if f.backoff != (core.Backoff{}) {
		options = append(options, core.Redelivery(f.backoff))
	}
	if f.message == nil {
		f.message = s.ferryMessage
	}
	if f.handler == nil {
		f.handler = passBody
	}
	return client{
		publish: sending(f.message, func(msgs []*core.Message) error { return r.bus.Publish(s.ctx, r.to, msgs...) }),
		consume: func(handle func([]byte)) {
			r.start(s, func(router *core.Router) {
				if f.batches {
					router.HandleBatch(r.from, func(_ context.Context, msgs []*core.Message) error {
						for _, m := range msgs {
							handle(m.Body)
						}
						return nil
					}, options...)
					return
				}
				router.Handle(r.from, f.handler(handle), options...)
			})
		},
	}
}

func passBody(handle func([]byte)) core.Handler {
	return func(_ context.Context, m *core.Message) error {
		handle(m.Body)
		return nil
	}
}

func (f ferry) openRPC(s *session) client {
	r := f.connect(s)
	var options []core.SubscribeOption
	if f.servers > 0 {
		options = append(options, core.Concurrency(f.servers))
	}
	r.start(s, func(router *core.Router) {
		router.Handle(r.from, rpc.Serve(r.bus, func(_ context.Context, request *core.Message) (*core.Message, error) {
			return &core.Message{Body: request.Body}, nil
		}), options...)
	})
	caller := must(rpc.NewClient(s.ctx, r.bus))
	s.shutDown(caller.Close)
	return client{call: calling(s.ferryMessage, func(m *core.Message) ([]byte, error) {
		reply, err := caller.Call(s.ctx, r.to, m)
		if err != nil {
			return nil, err
		}
		return reply.Body, nil
	})}
}
