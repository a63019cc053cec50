package server_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/servertest"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
	"github.com/ferry/ferry/drivers/builtin/server"
)

var jobsOnTheWire = &pb.Source{Kind: pb.Kind_KIND_QUEUE, Name: []byte(jobs)}

func TestConnectionLimit(t *testing.T) {
	r := newRig(t, server.Options{MaxConnections: 1})
	first := r.open("")
	if _, err := r.dial(""); err == nil {
		t.Error("a second client was let in")
	}
	r.must(first.Close(r.ctx))
	r.eventually("a place", func() bool { _, err := r.dial(""); return err == nil })
}

func TestBatchesAreCutToTheRequestLimit(t *testing.T) {
	r := newRig(t, server.Options{MaxRequest: 2 << 20})
	_, err := r.dial("max_body=3000000")
	r.fails(err, "--max-request")

	bus := r.open("")
	var msgs []*core.Message
	for i := range 5 {
		msgs = append(msgs, &core.Message{ID: fmt.Sprint(i), Key: "k", Body: make([]byte, 900_000)})
	}
	r.must(bus.Publish(r.ctx, jobs, msgs...))
	peeked, err := bus.Peek(r.ctx, jobs, 10)
	r.must(err)
	if !slices.EqualFunc(peeked, msgs, func(a, b *core.Message) bool { return a.ID == b.ID }) {
		t.Errorf("%d messages are stored, or they are out of order", len(peeked))
	}
}

func TestInFlightLimitPushesBack(t *testing.T) {
	r := newRig(t, server.Options{MaxRequest: 2 << 20, MaxInFlight: 2 << 20})
	bus, large := r.open(""), &core.Message{Body: make([]byte, 900_000)}
	r.must(bus.Declare(r.ctx, jobs))
	slow, err := net.Dial("tcp", r.address)
	r.must(err)
	defer slow.Close()
	_, err = fmt.Fprintf(slow, "POST /v1/publish HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 2000000\r\n\r\n%s", strings.Repeat(" ", 1_500_000))
	r.must(err)
	r.awaitMetric("ferry_in_flight_bytes 1.5e+06")

	r.must(bus.Publish(r.ctx, jobs, &core.Message{}))
	receipt, err := bus.PublishAsync(r.ctx, jobs, large)
	r.must(err)
	r.eventually("a refusal", func() bool {
		metrics, err := r.get("/metrics")
		return err == nil && !strings.Contains(metrics, `{reason="busy"} 0`)
	})
	r.must(slow.Close())
	r.must(receipt.Wait(r.ctx))
	r.awaitMetric("ferry_published_total 2")
	r.awaitMetric("ferry_in_flight_bytes 0")
}

func TestBadCallsAreRefused(t *testing.T) {
	r := newRig(t, server.Options{MaxRequest: 2 << 20})
	r.must(r.open("").Declare(r.ctx, jobs))
	send := func(records []byte, owner *pb.Source) *pb.Request {
		return &pb.Request{Kind: &pb.Request_Send{Send: &pb.Send{To: jobsOnTheWire, Records: records, Owner: owner}}}
	}
	one := func(record driver.Record) []byte { return wire.EncodeRecords([]*driver.Record{&record}) }
	declare := func(src *pb.Source, shards uint32) *pb.Request {
		return &pb.Request{Kind: &pb.Request_Declare{Declare: &pb.Declare{Source: src, Shape: &pb.Shape{Shards: shards}}}}
	}
	stream := r.session(time.Minute)
	for i, req := range []*pb.Request{
		{},
		send([]byte("\x01 is no record, though long enough"), nil),
		send(one(driver.Record{Shard: 99}), nil),
		send(one(driver.Record{Key: strings.Repeat("k", 256)}), nil),
		send(one(driver.Record{Headers: make([]driver.Header, 129)}), nil),
		send(one(driver.Record{Attempts: -1}), nil),
		send(one(driver.Record{Body: make([]byte, 2<<20-1000)}), nil),
		send(one(driver.Record{}), jobsOnTheWire),
		declare(nil, 1),
		declare(&pb.Source{Kind: 257, Name: []byte("a")}, 1),
		declare(&pb.Source{Kind: pb.Kind_KIND_TOPIC, Name: []byte("a"), Group: []byte("\x00")}, 1),
		declare(jobsOnTheWire, 1<<31),
		{Kind: &pb.Request_Consume{}},
		{Kind: &pb.Request_Seek{}},
		{Kind: &pb.Request_Delete{Delete: &pb.Source{Kind: 9}}},
		{Kind: &pb.Request_AppendCatalog{AppendCatalog: make([]byte, 1<<20)}},
	} {
		req.Call = uint64(i + 1)
		r.must(stream.Send(req))
		event, err := stream.Recv()
		for err == nil && event.Kind == nil {
			event, err = stream.Recv()
		}
		r.must(err)
		if failure := event.GetResult().GetFailure(); !failure.GetRefused() || !failure.GetInvalid() {
			t.Errorf("call %d got %v", req.Call, event)
		}
	}
	_ = stream.Send(send(make([]byte, 2<<20), nil))
	_, err := stream.Recv()
	r.fails(err, "larger than max")
	r.awaitMetric("ferry_published_total 0")
}

func TestSilentClientLosesItsClaims(t *testing.T) {
	r := newRig(t, server.Options{})
	healthy, behind := r.open("shards=1"), r
	proxy := servertest.NewProxy(t, r.address)
	behind.address = proxy.Addr
	r.must(healthy.Publish(r.ctx, jobs, &core.Message{ID: "held", Key: "k"}))
	held := r.receive(r.subscribe(behind.open("session_timeout=2s"), jobs))
	proxy.Stall()

	if got := r.receive(r.subscribe(healthy, jobs)).ID; got != "held" {
		t.Errorf("got %q", got)
	}
	r.eventually("the handler to be cancelled", func() bool { return held.Context().Err() != nil })
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	r := newRig(t, server.Options{})
	healthy := r.open("shards=1")
	const count = 8
	r.must(healthy.Publish(r.ctx, jobs, slices.Repeat([]*core.Message{{Key: "k", Body: make([]byte, 600_000)}}, count)...))
	stuck := r.session(2 * time.Second)
	r.must(stuck.Send(&pb.Request{Call: 1, Kind: &pb.Request_Consume{Consume: &pb.Consume{Source: jobsOnTheWire}}}))
	for grants := 0; grants < 2; {
		event, err := stuck.Recv()
		r.must(err)
		if event.GetGrant() != 0 {
			grants++
		}
	}
	// It keeps asking for more, so it is not silent.
	r.eventually("the server to hang up", func() bool {
		var err error
		for claim := range uint64(2) {
			err = stuck.Send(&pb.Request{Call: 1, Kind: &pb.Request_Flow{Flow: &pb.Flow{Claim: claim + 1, Records: 100, Size: 1 << 30}}})
		}
		r.must(healthy.Health(r.ctx))
		return err != nil
	})
	r.awaitMetric(`ferry_rejected_total{reason="stuck"} 1`)
	sub := r.subscribe(healthy, jobs)
	for range count {
		r.receive(sub).Ack()
	}
}

func TestDrainWaitsForWorkInHand(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, server.Options{Dir: dir})
	bus := r.open("")
	r.must(bus.Publish(r.ctx, jobs, &core.Message{ID: "pulled"}))
	r.must(bus.Publish(r.ctx, core.Queue("other"), &core.Message{Key: "k"}))
	lent, received := r.pull("queue:jobs", "1m", "pulled", 1), r.receive(r.subscribe(bus, core.Queue("other")))

	stopped := make(chan error, 1)
	go func() { stopped <- r.server.Shutdown(r.ctx) }()
	r.eventually("bad health", func() bool { _, err := r.get("/healthz"); return err != nil })
	_, err := r.dial("")
	r.fails(err, "shutting down")
	r.hasStatus(http.StatusServiceUnavailable, r.post("pull", `{"from":"queue:jobs"}`, nil))
	received.Ack()
	r.must(r.post("ack", lent.receipts(), nil))
	r.must(<-stopped)
	r.must(r.ctx.Err())

	r.address = servertest.Start(t, server.Options{Dir: dir}).Addr().String()
	for _, queue := range []core.Queue{jobs, "other"} {
		if info, err := r.open("").Inspect(r.ctx, queue); err != nil || info.Backlog != 0 {
			t.Errorf("%s has a backlog of %v, with error %v", queue, info.Backlog, err)
		}
	}
}

func TestDrainGivesUpOnASlowHandler(t *testing.T) {
	r := newRig(t, server.Options{})
	bus := r.open("")
	r.must(bus.Publish(r.ctx, jobs, &core.Message{}))
	held := r.receive(r.subscribe(bus, jobs))
	ctx, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	r.must(r.server.Shutdown(ctx))
	r.eventually("the handler to be cancelled", func() bool { return held.Context().Err() != nil })
}
