package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware"
)

const hundred = 100

// unreadLog formats what the default logger would, and writes it nowhere.
var unreadLog = slog.New(slog.NewTextHandler(io.Discard, nil)) //nolint:sloglint // Formatting is part of the cost.

func sized(size int) func(int) *core.Message {
	return func(seq int) *core.Message { return &core.Message{Headers: newHeaders(), Body: sizedBody(seq, size)} }
}

func withKeys(n int) func(int) *core.Message {
	return func(seq int) *core.Message {
		return &core.Message{Key: "customer-" + strconv.Itoa(seq%n), Headers: newHeaders(), Body: newBody(seq)}
	}
}

func withHeaders(n int) func(int) *core.Message {
	return func(seq int) *core.Message {
		m := &core.Message{Headers: make(map[string]string, n), Body: newBody(seq)}
		for _, name := range keys[:n] {
			m.Headers[name] = "eu-west"
		}
		return m
	}
}

// failing waits a millisecond before a retry, since the default second would be all that a round measured.
func failing(url func(*session) string) ferry {
	failure := errors.New("failed on purpose")
	return ferry{
		url: url, backoff: core.Backoff{Initial: time.Millisecond},
		extend: func(*session) ([]core.Option, []core.Middleware) {
			return []core.Option{core.WithLogger(unreadLog)}, nil
		},
		handler: func(handle func([]byte)) core.Handler {
			return func(_ context.Context, m *core.Message) error {
				if m.Attempt == 1 && seqOf(m.Body)%10 == 0 {
					return failure
				}
				handle(m.Body)
				return nil
			}
		},
	}
}

func allMiddleware(s *session) ([]core.Option, []core.Middleware) {
	options, traced := telemetry(true)(s)
	_, usual := ferryMiddleware(s)
	return options, append(append(traced, usual...), middleware.Logging(unreadLog), middleware.Timeout(patience),
		middleware.RateLimit(rate.NewLimiter(1e9, 1e6)), middleware.CircuitBreaker(gobreaker.Settings{}))
}

// openGroups publishes one message for a hundred numbers, and each group reports one of them.
func (f ferry) openGroups(s *session) client {
	r := f.connect(s)
	one := f.client(s, r).publish
	return client{
		publish: sender{
			send:  func(first, _ int) error { return one.send(first, 1) },
			build: func(first, _ int) { one.build(first, 1) },
		},
		consume: func(handle func([]byte)) {
			r.start(s, func(router *core.Router) {
				for i := range hundred {
					router.Handle(core.Topic(s.name).Group("group"+strconv.Itoa(i)), passBody(func(body []byte) {
						renumber(body, seqOf(body)+i)
						handle(body)
					}))
				}
			})
		},
	}
}

// openSelective passes the last of each hundred messages, which stands for them all.
func (f ferry) openSelective(s *session) client {
	const last = hundred - 1
	f.where = "version = " + strconv.Itoa(last)
	f.message = func(seq int) *core.Message {
		m := s.ferryMessage(seq)
		m.Headers["version"] = strconv.Itoa(seq % hundred)
		return m
	}
	f.handler = func(handle func([]byte)) core.Handler {
		return passBody(func(body []byte) {
			seq := seqOf(body)
			if seq%hundred != last {
				s.fail(fmt.Errorf("message %d passed the selector", seq))
			}
			for i := range hundred {
				renumber(body, seq-i)
				handle(body)
			}
		})
	}
	r := f.connect(s)
	c := f.client(s, r)
	c.publish = sending(f.message, oneByOne(func(m *core.Message) error { return r.bus.Publish(s.ctx, r.to, m) }))
	return c
}

func (f ferry) openPull(s *session) client {
	r := f.connect(s)
	return client{publish: f.client(s, r).publish, consume: func(handle func([]byte)) {
		sub := must(r.bus.Subscribe(s.ctx, r.from))
		s.shutDown(sub.Close)
		s.spawn(1, func() error {
			for {
				d, err := sub.Receive(s.ctx)
				if err != nil {
					return err
				}
				handle(d.Body)
				d.Ack()
			}
		})
	}}
}

func (f ferry) openTyped(s *session) client {
	type order struct {
		Customer string
		Payload  []byte
	}
	f.handler = func(handle func([]byte)) core.Handler {
		return core.Typed(func(_ context.Context, o order, _ *core.Message) error {
			handle(o.Payload)
			return nil
		})
	}
	r := f.connect(s)
	orders := core.TypedPublisher[order]{Publisher: r.bus, To: r.to}
	return client{consume: f.client(s, r).consume, publish: sending(
		func(seq int) order { return order{keys[seq%keyCount], newBody(seq)} },
		oneByOne(func(o order) error { return orders.Publish(s.ctx, o) }))}
}
