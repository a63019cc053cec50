package rpc_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const service = core.Queue("service")

type serveFunc = func(context.Context, *core.Message) (*core.Message, error)

func echo(_ context.Context, m *core.Message) (*core.Message, error) { return m, nil }

type fixture struct {
	testing.TB
	bus    *core.Bus
	client *rpc.Client
}

func setUp(t testing.TB, opts ...core.Option) *fixture {
	f := &fixture{TB: t}
	var err error
	f.bus, err = core.Open(t.Context(), "mem://", append(opts, core.WithLogger(slog.New(slog.DiscardHandler)))...)
	f.must(err)
	t.Cleanup(func() { f.must(f.bus.Close(context.Background())) })
	f.client = f.newClient()
	return f
}

func inBubble(t *testing.T, test func(*fixture), opts ...core.Option) {
	synctest.Test(t, func(t *testing.T) { test(setUp(t, opts...)) })
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) newClient(opts ...rpc.Option) *rpc.Client {
	client, err := rpc.NewClient(f.Context(), f.bus, opts...)
	f.must(err)
	f.Cleanup(func() {
		if n := client.InFlight(); n != 0 {
			f.Errorf("%d calls leaked", n)
		}
	})
	return client
}

func (f *fixture) handle(from core.Source, h core.Handler, opts ...core.SubscribeOption) *core.Router {
	router := core.NewRouter(f.bus)
	router.Handle(from, h, opts...)
	f.must(router.Start(f.Context()))
	return router
}

func (f *fixture) serve(fn serveFunc) *core.Router { return f.handle(service, rpc.Serve(f.bus, fn)) }

func (f *fixture) call() (*core.Message, error) {
	return f.client.Call(f.Context(), service, &core.Message{})
}

func (f *fixture) subscribe(from core.Source) *core.Subscription {
	sub, err := f.bus.Subscribe(f.Context(), from)
	f.must(err)
	return sub
}

func (f *fixture) receive(sub *core.Subscription) *core.Message {
	d, err := sub.Receive(f.Context())
	f.must(err)
	defer d.Ack()
	return d.Message
}
