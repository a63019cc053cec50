package rabbitmq

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func settingsOf(url string) (*settings, error) {
	cfg, err := driver.ParseURL(url)
	if err != nil {
		return nil, err
	}
	return readSettings(cfg)
}

func TestSettings(t *testing.T) {
	for url, vhost := range map[string]string{"amqp://h": "/", "amqp://h/": "/", "amqp://h/%2F": "/", "amqp://h/a%2Fb": "a/b"} {
		if s, err := settingsOf(url); err != nil || s.vhost != vhost {
			t.Errorf("%s: got %+v, %v; want vhost %q", url, s, err, vhost)
		}
	}
	for rest, cause := range map[string]string{
		"?queue_type=stream": "quorum, classic", "?heartbeat=10ms": "at least 1s", "?heartbeat=2h": "at most 1h",
		"?auth=external": "tls_cert", strings.Repeat("v", 256): "255 bytes",
	} {
		if _, err := settingsOf("amqp://h/" + rest); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", rest, err, cause)
		}
	}
}

// Stored messages depend on these names.
func TestNames(t *testing.T) {
	s, err := settingsOf("amqp://h")
	if err != nil {
		t.Fatal(err)
	}
	queue := func(name string) driver.Source {
		return driver.Source{Destination: driver.Destination{Kind: driver.Queue, Name: name}}
	}
	group := driver.Source{Destination: driver.Destination{Kind: driver.Topic, Name: "orders"}, Group: "billing"}
	var got []string
	for _, src := range []driver.Source{{}, queue("jobs"), queue("amq.x"), {Destination: group.Destination}, group} {
		for _, o := range newRabbit(s).Objects(src, driver.Spec{Shards: 1, Shared: true}) {
			if o.Kind != kindBinding {
				got = append(got, o.Name)
			}
		}
	}
	want := []string{
		"ferry.catalog.e30e040dd5ca", "ferry.presence.a3ee09243092",
		"jobs", "ferry.queue.jobs.shard-0.5ce2d30d1266",
		"ferry.queue.amq.x.e90b59c20e56", "ferry.queue.amq.x.shard-0.c0ed2474dd59",
		"orders", "ferry.group.orders.billing.090cbe176bde", "ferry.group.orders.billing.shard-0.0646df350e0d",
		"ferry.group.orders.billing.unkeyed.696a74bffc6e", "ferry.group.orders.billing.router.48f23d8f3dc1",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestLedgerAcksExactlyWhatIsSettled(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		const count = 100
		tags := make([]uint64, count)
		for i := range tags {
			tags[i] = uint64(i + 1)
		}
		for range rng.IntN(count) {
			i := rng.IntN(count)
			j := min(i+rng.IntN(20), count-1)
			tags[i], tags[j] = tags[j], tags[i]
		}

		var l ledger
		var settled, acked [count + 1]bool
		for batch := range slices.Chunk(tags, 1+rng.IntN(30)) {
			for _, tag := range batch {
				settled[tag] = true
			}
			ack := func(tag uint64, multiple bool) {
				if acked[tag] {
					t.Fatalf("seed %d: tag %d was acked twice", seed, tag)
				}
				for acked[tag] = true; multiple && tag > 0; tag-- {
					acked[tag] = true
				}
			}
			later := l.settle(batch, seed%2 == 0, ack)
			if again := l.settle(later, true, ack); len(again) > 0 {
				t.Fatalf("seed %d: %v were put off twice", seed, again)
			}
			if acked != settled {
				t.Fatalf("seed %d: after %v the broker has other tags acked than are settled", seed, batch)
			}
		}
		if l.floor != count || len(l.ahead) > 0 {
			t.Fatalf("seed %d: left with %+v", seed, l)
		}
	}
}

func TestLedgerJoinsAcksAcrossAFilledGap(t *testing.T) {
	var l ledger
	var frames []uint64
	for _, batch := range [][]uint64{{2, 1, 4}, {6, 3, 5, 7}} {
		l.settle(batch, false, func(tag uint64, _ bool) { frames = append(frames, tag) })
	}
	if !slices.Equal(frames, []uint64{2, 4, 7}) {
		t.Errorf("sent %v", frames)
	}
}

func TestLedgerWaitsOnceForAGapToFill(t *testing.T) {
	var l ledger
	var frames, later []uint64
	for _, batch := range [][]uint64{{2, 3, 4}, {1, 5, 7}, {8}, {}} {
		later = l.settle(append(batch, later...), true, func(tag uint64, _ bool) { frames = append(frames, tag) })
	}
	if !slices.Equal(frames, []uint64{5, 7, 8}) || len(later) > 0 {
		t.Errorf("sent %v, and kept %v", frames, later)
	}
}

func FuzzWire(f *testing.F) {
	f.Add("id", "eu.paid", "inbox", "content-type", "text/plain", int64(1e12+1), true)
	f.Add("\xff", "", directReplyTo, "BCC", "other", int64(-1), false)
	f.Add(strings.Repeat("i", 256), "s", "", "x-delivery-count", "", int64(0), false)
	f.Fuzz(func(t *testing.T, id, subject, replyTo, name, value string, millis int64, routed bool) {
		if strings.HasPrefix(name, driver.HeaderPrefix) {
			return
		}
		want := &driver.Record{
			ID: id, Key: value, Subject: subject, CorrelationID: id, ReplyTo: replyTo, Time: millis,
			Headers: []driver.Header{{Name: name, Value: value}}, Body: []byte(value), Shard: driver.AnyShard,
		}
		p := encode(want, routed, amqp.Table{"left": "over"})
		d := amqp.Delivery{
			Headers: p.Headers, ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, Type: p.Type, AppId: p.AppId,
			MessageId: p.MessageId, CorrelationId: p.CorrelationId, ReplyTo: p.ReplyTo, Timestamp: p.Timestamp, Body: p.Body,
			RoutingKey: "queue",
		}
		if routed {
			d.Exchange, d.RoutingKey = "topic", subject
		}
		if got := decode(&d); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestSocketJoinsWritesAndPushesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		s := newSocket(near)
		go s.pump()
		defer s.Close()
		write := func(p []byte) {
			if _, err := s.Write(p); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}

		s.cork()
		write([]byte("one"))
		write([]byte("two"))
		s.uncork()
		buffer := make([]byte, 100)
		if n, _ := far.Read(buffer); string(buffer[:n]) != "onetwo" {
			t.Errorf("the first write was %q", buffer[:n])
		}

		write(make([]byte, bufferLimit))
		write(make([]byte, bufferLimit))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.awaitRoom(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a peer that does not read: %v", err)
		}
		go io.Copy(io.Discard, far) //nolint:errcheck // It ends with the socket.
		if err := s.awaitRoom(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
