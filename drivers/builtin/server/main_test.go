package server_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ferry/ferry/core"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/servertest"
	_ "github.com/ferry/ferry/drivers/builtin/remote"
	"github.com/ferry/ferry/drivers/builtin/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const jobs = core.Queue("jobs")

// rig is a test with a server of its own.
type rig struct {
	*testing.T
	ctx     context.Context
	server  *server.Server
	address string
}

func newRig(t *testing.T, options server.Options) rig {
	t.Parallel()
	s := servertest.Start(t, options)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return rig{t, ctx, s, s.Addr().String()}
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) fails(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Errorf("got %v, want an error with %q", err, text)
	}
}

func (r rig) dial(query string, opts ...core.Option) (*core.Bus, error) {
	bus, err := core.Open(r.ctx, "ferry://"+r.address+"?"+query, append(opts, core.WithLogger(servertest.Quiet))...)
	if err == nil {
		r.Cleanup(func() { _ = bus.Close(r.ctx) })
	}
	return bus, err
}

func (r rig) open(query string, opts ...core.Option) *core.Bus {
	r.Helper()
	bus, err := r.dial(query, opts...)
	r.must(err)
	return bus
}

func (r rig) subscribe(bus *core.Bus, from core.Source) *core.Subscription {
	r.Helper()
	sub, err := bus.Subscribe(r.ctx, from)
	r.must(err)
	return sub
}

func (r rig) receive(sub *core.Subscription) *core.Delivery {
	r.Helper()
	d, err := sub.Receive(r.ctx)
	r.must(err)
	return d
}

func (r rig) eventually(what string, holds func() bool) {
	r.Helper()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if r.ctx.Err() != nil {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

func (r rig) get(path string) (string, error) {
	req, err := http.NewRequestWithContext(r.ctx, http.MethodGet, "http://"+r.address+path, nil)
	r.must(err)
	body, err := servertest.Do(req)
	return string(body), err
}

func (r rig) awaitMetric(line string) {
	r.Helper()
	r.eventually(line, func() bool {
		metrics, _ := r.get("/metrics")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}

func (r rig) post(call string, request, response any) error {
	return servertest.Post(r.ctx, "http://"+r.address+"/v1/"+call, "", request, response)
}

func (r rig) hasStatus(code int, err error) {
	r.Helper()
	if got, ok := errors.AsType[*servertest.StatusError](err); !ok || got.Code != code {
		r.Errorf("got %.300v, want status %d", err, code)
	}
}

// session is a client written from the .proto, which has said hello.
func (r rig) session(timeout time.Duration) pb.Broker_SessionClient {
	r.Helper()
	channel, err := grpc.NewClient("passthrough:///"+r.address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(1<<16), grpc.WithStaticConnWindowSize(1<<16))
	r.must(err)
	r.Cleanup(func() { channel.Close() })
	stream, err := pb.NewBrokerClient(channel).Session(r.ctx)
	r.must(err)
	r.must(stream.Send(&pb.Request{Kind: &pb.Request_Hello{Hello: &pb.Hello{SessionTimeoutMs: uint32(timeout.Milliseconds())}}}))
	_, err = stream.Recv()
	r.must(err)
	return stream
}
