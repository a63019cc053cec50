package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
)

// What needs a broker is tested in integration/kafka.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func configOf(t *testing.T, url string) *driver.Config {
	t.Helper()
	cfg, err := driver.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestBadOptionsNameTheFix(t *testing.T) {
	for rest, fix := range map[string]string{
		"127.0.0.1/topic":                     "namespace",
		"127.0.0.1?compression=brotli":        "zstd",
		"127.0.0.1?rebalance=sticky":          "cooperative",
		"127.0.0.1?key_hash=crc32":            "murmur2",
		"127.0.0.1?replication=0":             "from 1",
		"127.0.0.1?max_body=100000000":        "at most 67108864",
		"127.0.0.1?heartbeat_interval=5s":     "session_timeout",
		"127.0.0.1?rebalance_timeout=1000h":   "24h",
		"127.0.0.1?sasl=plain":                "user:password",
		"127.0.0.1?sasl=oauthbearer":          "WithToken",
		"hunter2@127.0.0.1":                   "user:password",
		"u:hunter2@127.0.0.1?sasl=kerberos":   "scram-sha-512",
		"u:hunter2@127.0.0.1?isolation=dirty": "read_committed",
	} {
		_, err := readOptions(configOf(t, "kafka://"+rest))
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an ErrInvalid that mentions %q", rest, err, fix)
		}
	}
}

func TestFNVPlacesKeysAsSaramaDoes(t *testing.T) {
	partitioner := sarama.NewHashPartitioner("t")
	for i := range 2000 {
		key, shards := fmt.Sprint("key-", i), 1+i%13
		want, err := partitioner.Partition(&sarama.ProducerMessage{Key: sarama.StringEncoder(key)}, int32(shards))
		if got := fnvShardOf(key, shards); err != nil || got != int(want) {
			t.Fatalf("%s of %d: got %d, want %d (%v)", key, shards, got, want, err)
		}
	}
}

// Stored messages are found by these names, so they may never change.
func TestNames(t *testing.T) {
	topic := func(name string) driver.Destination { return driver.Destination{Kind: driver.Topic, Name: name} }
	queue := driver.Destination{Kind: driver.Queue, Name: "jobs"}
	attached := driver.Source{Destination: driver.Destination{Kind: driver.Queue, Name: "jobs", Attached: true}}
	bare, spaced := newNames(""), newNames("shop")
	for _, c := range []struct{ got, want string }{
		{bare.topic(topic("a.b_c")), "a.b_c"},
		{bare.spare(topic("a.b_c")), bare.Derive("topic", "a.b_c")},
		{bare.spare(topic("orders")), ""},
		{bare.topic(topic("..")), bare.Derive("topic", "..")},
		{bare.topic(topic("__consumer_offsets")), bare.Derive("topic", "__consumer_offsets")},
		{bare.topic(queue), bare.Derive("queue", "jobs")},
		{bare.group(driver.Source{Destination: topic("orders"), Group: "billing"}), "billing"},
		{spaced.group(driver.Source{Destination: topic("orders"), Group: "billing"}), spaced.Derive("group", "orders", "billing")},
		{spaced.spare(topic("a.b")), ""},
		{spaced.topic(attached.Destination), "jobs"},
		{spaced.group(attached), bare.Derive("attached-queue", "jobs")},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	for _, namespace := range []string{"", "shop", "replies", ".a..replies.", strings.Repeat("n", driver.MaxName)} {
		n := newNames(namespace)
		if !isReplyTopic(n.replies) || isReplyTopic(n.catalog) || isReplyTopic(n.Derive("queue", "replies")) {
			t.Errorf("namespace %q: the topic of replies is not told from the others", namespace)
		}
	}
}

func TestOpenObeysItsContextOnASilentSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var server sync.WaitGroup
	server.Go(func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		_, _ = socket.Read(make([]byte, 1))
		cancel()
		_, _ = io.Copy(io.Discard, socket) // until the driver has closed its end
	})
	if _, err := configOf(t, "kafka://u:p@"+listener.Addr().String()).Open(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	listener.Close()
	server.Wait()
}
