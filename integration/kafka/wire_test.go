package kafka_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

func TestPlainClientReadsFerry(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.publish(s.open(), core.Topic(s.name),
		&core.Message{ID: "id", Key: "k\xff", Subject: "eu.paid", Headers: map[string]string{"raw": "\x00\xfe"}, Body: []byte("body"), Time: time.UnixMilli(5)},
		&core.Message{Key: "k\xff"})
	all, err := s.plain.dump(s.ctx, s.name)
	if err != nil || len(all) != 2 {
		t.Fatalf("read %d records: %v", len(all), err)
	}
	m := all[0]
	got := fmt.Sprintf("%q", []string{string(m.Key), string(m.Value), headerOf(m, "raw"), headerOf(m, "_watermill_message_uuid"), headerOf(m, "ferry-subject"), headerOf(m, "ferry-time")})
	if want := `["k\xff" "body" "\x00\xfe" "id" "eu.paid" "5"]`; got != want || len(m.Headers) != 4 {
		t.Errorf("got %s in %d headers, want %s", got, len(m.Headers), want)
	}
	if time.Since(m.Timestamp).Abs() > time.Hour {
		t.Errorf("retention would go by %v", m.Timestamp)
	}
	if all[1].Value == nil {
		t.Error("a nil body became a tombstone")
	}
}

func TestFerryReadsPlainClient(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.plain.create(t, s.name, 1)
	stamp := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	longKey := strings.Repeat("k", 1000)
	must(t, s.plain.produce(s.plain.config(),
		&sarama.ProducerMessage{Topic: s.name, Key: sarama.StringEncoder(longKey), Value: sarama.StringEncoder("body"), Timestamp: stamp,
			Headers: []sarama.RecordHeader{{Key: []byte("raw"), Value: []byte{0, 0xfe}}, {Key: []byte("null")}}},
		&sarama.ProducerMessage{Topic: s.name, Key: sarama.StringEncoder(longKey)}))

	sub := s.subscribe(s.open(), core.AttachQueue(s.name))
	d := s.receive(sub)
	if null, ok := d.Headers["null"]; d.ID != s.name+"/0/0" || d.Key != longKey || string(d.Body) != "body" || !d.Time.Equal(stamp) ||
		d.Headers["raw"] != "\x00\xfe" || !ok || null != "" {
		t.Errorf("got %+v", d.Message)
	}
	d.Ack()
	if tombstone := s.receive(sub); len(tombstone.Body) != 0 || tombstone.ID != s.name+"/0/1" {
		t.Errorf("got %+v", tombstone.Message)
	}
}

func TestKeysGoWherePlainProducersPutThem(t *testing.T) {
	for hash, partitioner := range map[string]sarama.PartitionerConstructor{"murmur2": sarama.NewMurmur2Partitioner, "fnv1a": sarama.NewHashPartitioner} {
		t.Run(hash, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.plain.create(t, s.name, 7) // not the number that Ferry would choose
			msgs, _ := series("m", 50, 50)
			s.publish(s.open("key_hash="+hash), core.Topic(s.name), msgs...)
			all, err := s.plain.dump(s.ctx, s.name)
			if err != nil || len(all) != len(msgs) {
				t.Fatalf("read %d records: %v", len(all), err)
			}
			for _, m := range all {
				if want, _ := partitioner(s.name).Partition(&sarama.ProducerMessage{Key: sarama.ByteEncoder(m.Key)}, 7); m.Partition != want {
					t.Errorf("%s is in partition %d, want %d", m.Key, m.Partition, want)
				}
			}
		})
	}
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.plain.create(t, s.name, 1)
	strict, lax := s.open(), s.open("isolation=read_uncommitted")
	topic := core.Topic(s.name)
	must(t, strict.Declare(s.ctx, topic.Group(s.name+"-strict"), topic.Group(s.name+"-lax")))

	conf := s.plain.config()
	conf.Producer.Idempotent, conf.Net.MaxOpenRequests, conf.Producer.Transaction.ID = true, 1, s.name
	producer, err := sarama.NewSyncProducer(s.plain.cfg.Hosts, conf)
	must(t, err)
	defer producer.Close()
	for _, body := range []string{"aborted 1", "committed 1", "aborted 2", "committed 2"} {
		must(t, producer.BeginTxn())
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: s.name, Value: sarama.StringEncoder(body)})
		must(t, err)
		if strings.HasPrefix(body, "aborted") {
			must(t, producer.AbortTxn())
		} else {
			must(t, producer.CommitTxn())
		}
	}
	eventually(t, "the last marker", func() bool {
		_, end, err := s.plain.extent(s.name)
		return err == nil && end[0] == 8
	})
	s.holdsExactly(strict, topic.Group(s.name+"-strict"), "committed 1", "committed 2")
	s.holdsExactly(lax, topic.Group(s.name+"-lax"), "aborted 1", "committed 1", "aborted 2", "committed 2")
}

func TestCompression(t *testing.T) {
	for _, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.plain.create(t, s.name, 1)
			bus := s.open("compression=" + name)
			msgs, bodies := series(strings.Repeat("squeeze", 20), 50, 0)
			s.publish(bus, core.AttachQueue(s.name), msgs...)

			client, err := sarama.NewClient(s.plain.cfg.Hosts, s.plain.config())
			must(t, err)
			defer client.Close()
			leader, err := client.Leader(s.name, 0)
			must(t, err)
			request := &sarama.FetchRequest{Version: 11, MaxBytes: 1 << 20, SessionEpoch: -1}
			request.AddBlock(s.name, 0, 0, 1<<20, -1)
			response, err := leader.Fetch(request)
			must(t, err)
			if batch := response.GetBlock(s.name, 0).RecordsSet[0].RecordBatch; batch.Codec.String() != name || batch.ProducerID < 0 {
				t.Errorf("stored with codec %v, by producer %d", batch.Codec, batch.ProducerID)
			}
			s.holdsExactly(bus, core.AttachQueue(s.name), bodies...)
		})
	}
}

func TestRPCWithAPlainCaller(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	answers := s.name + "-answers"
	s.plain.create(t, s.name, 1)
	s.plain.create(t, answers, 2)
	bus := s.open()
	s.handle(bus, core.AttachQueue(s.name), rpc.Serve(bus, echo))
	must(t, s.plain.produce(s.plain.config(), &sarama.ProducerMessage{Topic: s.name, Value: sarama.StringEncoder("ping"), Headers: []sarama.RecordHeader{
		{Key: []byte("ferry-reply-to"), Value: []byte(answers)}, {Key: []byte("ferry-correlation-id"), Value: []byte("call-1")},
	}}))
	eventually(t, "the answer", func() bool {
		all, err := s.plain.dump(s.ctx, answers)
		return err == nil && len(all) == 1 && string(all[0].Value) == "ping" && headerOf(all[0], "ferry-correlation-id") == "call-1"
	})
}

func TestRepliesStayOutOfFerrysOwnTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus, queue := s.open(), core.Queue(s.name)
	must(t, bus.Declare(s.ctx, queue))
	if err := bus.Publish(s.ctx, core.ReplyTo(s.physical(bus, queue)), text("stray")); !errors.Is(err, core.ErrRefused) {
		t.Errorf("a reply to a queue's topic: got %v, want ErrRefused", err)
	}
	for _, gone := range []string{s.name + "-absent", "not a topic!"} {
		s.publish(bus, core.ReplyTo(gone), text("late"))
	}
}
