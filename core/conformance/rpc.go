package conformance

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

var rpcCases = []Case{
	newCase("rpc/each-call-gets-its-own-reply", eachCallGetsItsOwnReply, 24),
	newCase("rpc/successor-gets-no-old-replies", successorGetsNoOldReplies, 24),
	newCase("rpc/reply-address-is-rebuilt", replyAddressIsRebuilt, 24, 27).alone().needs(NeedsDropInbox),
	newCase("rpc/deadline-reaches-the-server", deadlineReachesTheServer, 25),
	newCase("rpc/errors-are-coded-and-not-retried", errorsAreCodedAndNotRetried, 25),
	newCase("rpc/reply-comes-before-the-ack", replyComesBeforeTheAck, 25),
	newCase("rpc/late-and-duplicate-replies-are-dropped", lateAndDuplicateRepliesAreDropped, 25),
	newCase("rpc/typed-method", typedMethod, 24),
	newCase("rpc/scatter-gather", scatterGather, 25),
	newCase("rpc/call-during-shutdown", callDuringShutdown, 15, 24),
}

const service = core.Queue("service")

func echo(_ context.Context, m *core.Message) (*core.Message, error) {
	return &core.Message{Body: m.Body}, nil
}

func request(body string) *core.Message { return &core.Message{Body: []byte(body)} }

func (t *T) client(bus *core.Bus) *rpc.Client {
	client, err := rpc.NewClient(t.ctx, bus)
	if err != nil {
		t.Fatalf("NewClient: %v", err)
	}
	return client
}

// echoService starts a server and a client on one bus, and makes a first call.
func (t *T) echoService(bus *core.Bus) *rpc.Client {
	t.watch(bus, service, rpc.Serve(bus, echo))
	client := t.client(bus)
	t.callEcho(client, "first")
	return client
}

func (t *T) callEcho(client *rpc.Client, body string) {
	reply, err := client.Call(t.ctx, service, request(body))
	if err != nil {
		t.Fatalf("Call: %v", err)
	}
	equal(t, "reply", string(reply.Body), body)
}

// awaitEcho allows calls to fail for a while after a fault, but not to get a wrong reply.
func (t *T) awaitEcho(client *rpc.Client) {
	t.await("a call to succeed again", func() bool {
		body := core.NewID()
		reply, err := client.Call(t.within(2*time.Second), service, request(body))
		if err == nil {
			equal(t, "reply", string(reply.Body), body)
		}
		return err == nil
	})
}

func eachCallGetsItsOwnReply(t *T) {
	server, shared := t.Open(), t.Open()
	w := t.watch(server, service, rpc.Serve(server, echo))
	buses := []*core.Bus{shared, shared, t.Open()}
	t.together(len(buses), func(c int) {
		client := t.client(buses[c])
		t.together(30, func(i int) { t.callEcho(client, fmt.Sprint(c, " ", i)) })
	})
	addresses := map[string]bool{}
	for _, c := range w.all() {
		addresses[c.ReplyTo] = true
	}
	equal(t, "reply addresses of three clients", len(addresses), 3)
}

func successorGetsNoOldReplies(t *T) {
	server, g := t.Open(), t.gate()
	w := t.watch(server, service, rpc.Serve(server, func(ctx context.Context, m *core.Message) (*core.Message, error) {
		_ = g.hold(ctx, m) // It answers either way.
		return echo(ctx, m)
	}))
	oldBus := t.Open()
	old, steady := t.client(oldBus), t.client(t.Open())
	abandoned := t.Go(func() {
		t.together(3, func(int) {
			_, err := old.Call(t.ctx, service, request("old"))
			t.is("a call of a closed client", err, core.ErrClosed)
		})
	})
	t.await("the old calls", func() bool { return len(w.running()) == 3 })
	t.Must(old.Close(t.ctx))
	t.Must(oldBus.Close(t.ctx))
	abandoned()

	clients := []*rpc.Client{steady, t.client(t.Open())}
	answered := t.Go(func() { t.together(6, func(i int) { t.callEcho(clients[i%2], strconv.Itoa(i)) }) })
	t.await("the new calls", func() bool { return len(w.all()) == 9 })
	g.open()
	answered()
	t.await("replies to a client that is gone to be no failure", func() bool { return len(w.handled()) == 9 })
}

func replyAddressIsRebuilt(t *T) {
	bus := t.Open()
	if t.suite.has(NeedsProxy) {
		bus = t.openProxied()
	}
	w := t.watch(bus, service, rpc.Serve(bus, echo))
	client := t.client(bus)
	t.callEcho(client, "first")
	t.Must(t.suite.DropInbox(t.ctx, w.all()[0].ReplyTo))
	t.awaitEcho(client)
}

func deadlineReachesTheServer(t *T) {
	bus := t.Open()
	var deadlines list[time.Time]
	t.watch(bus, service, rpc.Serve(bus, func(ctx context.Context, m *core.Message) (*core.Message, error) {
		deadline, _ := ctx.Deadline()
		deadlines.add(deadline)
		return echo(ctx, m)
	}))
	client := t.client(bus)

	endless, cancel := context.WithCancel(context.Background())
	defer context.AfterFunc(t.ctx, cancel)()
	defer cancel()
	want := time.Now().Add(time.Hour)
	bounded, cancelBounded := context.WithDeadline(endless, want)
	defer cancelBounded()
	_, err := client.Call(bounded, service, request("bounded"))
	t.Must(err)
	t.check(deadlines.all()[0].Sub(want).Abs() <= time.Millisecond, "the server's deadline is %v, want %v", deadlines.all()[0], want)

	start := time.Now()
	_, err = client.Call(endless, service, request("endless"))
	t.Must(err)
	given := deadlines.all()[1].Sub(start)
	t.check(given >= 30*time.Second-time.Millisecond && given <= 30*time.Second+time.Since(start), "the default deadline is in %v, want 30 s", given)
}

func errorsAreCodedAndNotRetried(t *T) {
	bus := t.Open()
	w := t.watch(bus, service, rpc.Serve(bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
		switch string(m.Body) {
		case "panic":
			panic("the case's own panic")
		case "coded":
			return nil, rpc.Errorf("not_found", "no such order")
		}
		return nil, errHandler
	}), quickly)
	client := t.client(bus)
	for body, code := range map[string]rpc.Code{"plain": rpc.CodeUnknown, "panic": rpc.CodeInternal, "coded": "not_found"} {
		_, err := client.Call(t.ctx, service, request(body))
		t.check(rpc.CodeOf(err) == code, "%s: got %v, want an rpc.Error with code %q", body, err, code)
	}
	w.flush()
	w.stop()
	equal(t, "calls of the server", len(w.all()), 3)
	equal(t, "requests acked", len(w.handled()), 3)
}

func replyComesBeforeTheAck(t *T) {
	doomed := t.Open()
	// This server dies between computing its reply and sending it.
	stuck := core.PublishFunc(func(ctx context.Context, _ core.Destination, _ ...*core.Message) error {
		<-ctx.Done()
		return ctx.Err()
	})
	first := t.watch(doomed, service, rpc.Serve(stuck, echo))
	bus := t.Open()
	client := t.client(bus)
	answered := t.Go(func() { t.callEcho(client, "survives") })
	t.await("the request", func() bool { return len(first.all()) > 0 })
	t.is("Shutdown", first.router.Shutdown(t.within(100*time.Millisecond)), context.DeadlineExceeded)
	t.watch(bus, service, rpc.Serve(bus, echo))
	answered()
}

func lateAndDuplicateRepliesAreDropped(t *T) {
	bus, g := t.Open(), t.gate()
	twice := core.PublishFunc(func(_ context.Context, to core.Destination, msgs ...*core.Message) error {
		<-g.opened.Done()
		return errors.Join(bus.Publish(t.ctx, to, msgs...), bus.Publish(t.ctx, to, msgs...))
	})
	w := t.watch(bus, service, rpc.Serve(twice, echo))
	client := t.client(bus)
	ctx, giveUp := context.WithCancel(t.ctx)
	abandoned := t.Go(func() {
		_, err := client.Call(ctx, service, request("late"))
		t.is("an abandoned call", err, context.Canceled)
	})
	t.await("the request", func() bool { return len(w.all()) > 0 })
	giveUp()
	abandoned()
	g.open()
	t.await("the late replies", func() bool { return len(w.handled()) > 0 })
	for i := range 10 {
		t.callEcho(client, strconv.Itoa(i))
	}
}

func typedMethod(t *T) {
	bus, length := t.Open(), rpc.Method[string, int]{To: service}
	t.watch(bus, service, length.Serve(bus, func(_ context.Context, s string) (int, error) { return len(s), nil }))
	client := t.client(bus)
	n, err := length.Call(t.ctx, client, "ferry")
	t.Must(err)
	equal(t, "reply", n, 5)
	_, err = client.Call(t.ctx, service, request("{not JSON"))
	equal(t, "code for a request that does not decode", rpc.CodeOf(err), rpc.CodeInvalidArgument)
}

func scatterGather(t *T) {
	bus, g := t.Open(), t.gate()
	t.watch(bus, billing, rpc.Serve(bus, func(context.Context, *core.Message) (*core.Message, error) { return request("quick"), nil }))
	t.watch(bus, orders.Live(), rpc.Serve(bus, func(ctx context.Context, m *core.Message) (*core.Message, error) {
		return request("slow"), g.hold(ctx, m)
	}))
	var bodies []string
	for reply, err := range t.client(bus).Gather(t.ctx, orders, request("anyone?")) {
		t.Must(err)
		g.open() // The slow one answers only once the quick reply has been yielded.
		if bodies = append(bodies, string(reply.Body)); len(bodies) == 2 {
			break
		}
	}
	equal(t, "replies", fmt.Sprint(bodies), "[quick slow]")
}

func callDuringShutdown(t *T) {
	server, bus, g := t.Open(), t.Open(), t.gate()
	t.watch(server, service, rpc.Serve(server, echo))
	client := t.client(bus)
	w := t.watch(bus, jobs, func(ctx context.Context, m *core.Message) error {
		if err := g.hold(ctx, m); err != nil {
			return err
		}
		_, err := client.Call(ctx, service, request("last"))
		return err
	})
	t.publish(bus, jobs, msg("m"))
	w.awaitCalls("m", 1)
	time.AfterFunc(200*time.Millisecond, g.open)
	t.Must(bus.Close(t.ctx))
	t.Must(w.of("m")[0].err)
}
