package main

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// newFranz returns a client that is idempotent and waits for all replicas, as it is by default.
func newFranz(s *session, options ...kgo.Opt) *kgo.Client {
	conn := must(kgo.NewClient(append(options, kgo.SeedBrokers(s.hosts()...), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.FetchMaxWait(100*time.Millisecond))...))
	s.onClose(conn.Close)
	return conn
}

func newFranzMember(s *session) *kgo.Client {
	return newFranz(s, kgo.ConsumerGroup(s.name), kgo.ConsumeTopics(s.name))
}

func (s *session) franzRecord(seq int) *kgo.Record {
	r := &kgo.Record{Topic: s.name, Value: newBody(seq), Headers: make([]kgo.RecordHeader, len(headers))}
	if s.keyed {
		r.Key = []byte(s.key(seq))
	}
	for i, h := range headers {
		r.Headers[i] = kgo.RecordHeader{Key: h[0], Value: []byte(h[1])}
	}
	if s.identified {
		for _, h := range identity() {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
		}
	}
	return r
}

// poll finishes with each fetch before the next, which is when the client commits it.
func poll(s *session, conn *kgo.Client, handle func(kgo.Fetches) error) {
	s.spawn(1, func() error {
		for {
			fetches := conn.PollFetches(s.ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			if err := handle(fetches); err != nil {
				return err
			}
		}
	})
}

func openFranz(s *session) client {
	createKafkaTopic(s, s.name, partitions)
	producer := newFranz(s)
	return client{
		publish: sending(s.franzRecord, func(records []*kgo.Record) error { return producer.ProduceSync(s.ctx, records...).FirstErr() }),
		consume: func(handle func([]byte)) {
			poll(s, newFranzMember(s), func(fetches kgo.Fetches) error {
				if s.slow {
					handleByKey(fetches, handle)
				} else {
					fetches.EachRecord(func(r *kgo.Record) { handle(r.Value) })
				}
				return nil
			})
		},
	}
}

// handleByKey deals the keys out evenly to workers.
func handleByKey(fetches kgo.Fetches, handle func([]byte)) {
	var lanes [slowConcurrency][][]byte
	laneOf := map[string]int{}
	fetches.EachRecord(func(r *kgo.Record) {
		lane, ok := laneOf[string(r.Key)]
		if !ok {
			lane = len(laneOf) % len(lanes)
			laneOf[string(r.Key)] = lane
		}
		lanes[lane] = append(lanes[lane], r.Value)
	})
	var wg sync.WaitGroup
	for _, lane := range lanes {
		wg.Go(func() {
			for _, body := range lane {
				handle(body)
			}
		})
	}
	wg.Wait()
}

func openFranzRPC(s *session) client {
	replyTopic := s.name + "_replies"
	createKafkaTopic(s, s.name, partitions)
	createKafkaTopic(s, replyTopic, 1)
	server := newFranzMember(s)
	poll(s, server, func(fetches kgo.Fetches) error {
		var replies []*kgo.Record
		fetches.EachRecord(func(r *kgo.Record) { replies = append(replies, &kgo.Record{Topic: replyTopic, Value: r.Value}) })
		return server.ProduceSync(s.ctx, replies...).FirstErr()
	})
	var board switchboard
	caller := newFranz(s, kgo.ConsumeTopics(replyTopic))
	poll(s, caller, func(fetches kgo.Fetches) error {
		fetches.EachRecord(func(r *kgo.Record) { board.answer(r.Value) })
		return nil
	})
	return client{call: calling(s.franzRecord, func(r *kgo.Record) ([]byte, error) {
		return board.call(s.ctx, r.Value, func() error {
			caller.Produce(s.ctx, r, func(_ *kgo.Record, err error) { s.failIf(err) })
			return nil
		})
	})}
}
