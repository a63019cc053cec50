package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// This also shows that importing the driver starts no goroutine.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBadURLsFailBeforeDialing(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for url, fix := range map[string]string{
		"rocketmq://127.0.0.1?session_timeout=1m":   "at most 50s",
		"rocketmq://127.0.0.1?session_timeout=10ms": "at least 1s",
		"rocketmq://Zq7secret@127.0.0.1":            "both keys",
		"rocketmq://127.0.0.1/Zq7secret":            "no path",
	} {
		cfg, err := driver.ParseURL(url)
		if err == nil {
			_, err = cfg.Open(ended)
		}
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "Zq7") {
			t.Errorf("%s: got %v, want an ErrInvalid that says %q", url, err, fix)
		}
	}
}

func TestNamesAreLegalAndDistinct(t *testing.T) {
	long := strings.Repeat("x", driver.MaxName)
	topics, groups := map[string]bool{}, map[string]bool{}
	add := func(seen map[string]bool, name string) {
		if seen[name] || !isName(name) || len(name) > maxTopicName || slices.Contains(systemTopics, name) {
			t.Errorf("%q is taken or illegal", name)
		}
		seen[name] = true
	}
	for _, namespace := range []string{"", "a", "a.b", long} {
		n := newNames(namespace)
		add(topics, n.catalog)
		add(topics, n.replies)
		for _, name := range []string{"a", "a.b", "a-b", "a_b", "catalog", "TBW102", long} {
			queue, topic := driver.Destination{Kind: driver.Queue, Name: name}, driver.Destination{Kind: driver.Topic, Name: name}
			add(topics, n.topic(queue))
			add(topics, n.topic(topic))
			for _, src := range []driver.Source{{Destination: queue}, {Destination: topic, Group: "g"}, {Destination: topic, Group: long}} {
				add(groups, retryPrefix+n.group(src))
			}
		}
	}
	if !topics["a-b"] {
		t.Error("a topic did not keep its own name")
	}
}

func TestShardsDoNotMove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := []string{"a", "b", "c", "d", "e"}
		brokers := rapid.SliceOfNDistinct(rapid.SampledFrom(all), 1, 5, rapid.ID).Draw(t, "brokers")
		l := planLayout("t", rapid.IntRange(1, 20).Draw(t, "shards"), brokers)
		before := newTopic("t", l, brokers, nil)

		up := rapid.SliceOfDistinct(rapid.SampledFrom(all), rapid.ID).Draw(t, "up")
		var route []remoting.Placement
		for _, broker := range up {
			route = append(route, remoting.Placement{Broker: broker, ReadQueues: 3, WriteQueues: 3, Perm: remoting.Read | remoting.Write})
		}
		after := newTopic("t", l, up, route)
		if len(after.shards) != l.Shards || !slices.Equal(before.shards, after.shards) {
			t.Fatalf("%v became %v", before.shards, after.shards)
		}
		for i, q := range after.shards {
			if slices.Index(after.shards, q) != i || !slices.Contains(after.queues, q) {
				t.Fatalf("shard %d is shared, or is not read", i)
			}
		}
		if used := len(brokersOf(after.shards)); used != min(l.Shards, len(brokers)) {
			t.Fatalf("it uses %d brokers", used)
		}
	})
}

// The most that the engine lets through must fit, however badly it packs.
func TestLargestHeadersFit(t *testing.T) {
	field := strings.Repeat("\x01", 255)
	r := &driver.Record{
		ID: field, Key: field, Subject: field, CorrelationID: field, ReplyTo: field, High: true,
		Time: -1 << 62, DeliverAt: 1 << 62, ExpiresAt: 1 << 62, Due: 1 << 62, Release: 1 << 62, Attempts: 1 << 29,
	}
	for i := range 128 {
		r.Headers = append(r.Headers, driver.Header{Name: fmt.Sprintf("%3d", i), Value: field[:125]})
	}
	for range 5 {
		r.Headers = append(r.Headers, driver.Header{Name: "ferry-rpc-correlation-id", Value: strings.Repeat("\xff", 1024)})
	}
	const timer = 64
	if n := len(appendProperties(nil, r, "inbox")); n+timer > remoting.MaxProperties {
		t.Errorf("they take %d bytes", n)
	}
}

func TestReplyAddresses(t *testing.T) {
	in := inboxIn([]remoting.Queue{{Topic: "ferry|replies|1", BrokerName: "odd:name", QueueId: 3}}, "ferry.reply.AB12")
	if got, ok := parseInbox(in.String()); !ok || got != in || got.tag != "AB12" {
		t.Errorf("%v came back as %v", in, got)
	}
	for _, address := range []string{"", "topic", "t:x:tag:b", "t:-1:tag:b", "t:0::b", "a.b:0:tag:b", "t:0:\x01:b"} {
		if _, ok := parseInbox(address); ok {
			t.Errorf("%q was taken for an inbox", address)
		}
	}
}

func TestCutoffPartsOldTimersFromNew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		within := func(what string, d time.Duration) time.Duration {
			return time.Duration(rapid.Int64Range(0, int64(d)).Draw(t, what))
		}
		stamped := func(at time.Time) received { return received{queued: at.Truncate(time.Second).UnixMilli()} }
		emptied := time.Unix(1e9, 0).Add(within("phase", time.Second))
		stored := settledAfter(emptied).Add(within("delay", 3*time.Second))
		if !stamped(emptied.Add(within("intake", timerIntake))).void(cutoffAt(stored.UnixMilli())) {
			t.Fatal("an old message survives")
		}
		// This must hold however short the wait was.
		stored = emptied.Add(within("wait", 3*time.Second))
		if stamped(stored.Add(-within("skew", clockSlack))).void(cutoffAt(stored.UnixMilli())) {
			t.Fatal("a new message is dropped")
		}
	})
}
