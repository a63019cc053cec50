package main

import (
	"errors"
	"hash/crc32"
	"time"

	"github.com/IBM/sarama"
)

func openSarama(s *session) client {
	createKafkaTopic(s, s.name, partitions)
	config := saramaConfig(sarama.NewConfig(), true)
	producer := closing(s, must(sarama.NewSyncProducer(s.hosts(), config)))
	build := func(seq int) *sarama.ProducerMessage {
		m := &sarama.ProducerMessage{Topic: s.name, Key: sarama.StringEncoder(s.key(seq)), Value: sarama.ByteEncoder(newBody(seq))}
		m.Headers = make([]sarama.RecordHeader, len(headers))
		for i, h := range headers {
			m.Headers[i] = sarama.RecordHeader{Key: []byte(h[0]), Value: []byte(h[1])}
		}
		return m
	}
	return client{
		publish: sending(build, func(msgs []*sarama.ProducerMessage) error {
			if len(msgs) > 1 {
				return producer.SendMessages(msgs)
			}
			_, _, err := producer.SendMessage(msgs[0])
			return err
		}),
		consume: func(handle func([]byte)) {
			group := closing(s, must(sarama.NewConsumerGroup(s.hosts(), s.name, config)))
			s.spawn(1, func() (err error) {
				for err == nil && s.ctx.Err() == nil {
					err = group.Consume(s.ctx, []string{s.name}, claimHandler(handle))
				}
				return err
			})
		},
	}
}

type claimHandler func([]byte)

func (claimHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claimHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h claimHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		h(m.Value)
		if len(claim.Messages()) == 0 || m.Offset%256 == 0 {
			session.MarkMessage(m, "")
		}
	}
	return nil
}

// openGatheringSarama puts all waiting calls into one request for each leader.
// It numbers the records itself, and does not recover from a fault.
func openGatheringSarama(s *session) client {
	conn := createKafkaTopic(s, s.name, partitions)
	var id *sarama.InitProducerIDResponse
	eventually(s, func() (err error) {
		if id, err = conn.InitProducerID(); err == nil && !errors.Is(id.Err, sarama.ErrNoError) {
			return id.Err
		}
		return err
	})
	var leaders [partitions]*sarama.Broker
	for p := range leaders {
		leaders[p] = must(conn.Leader(s.name, int32(p)))
	}
	build := func(seq int) *sarama.Record {
		r := &sarama.Record{Key: []byte(s.key(seq)), Value: newBody(seq), Headers: make([]*sarama.RecordHeader, len(headers))}
		for i, h := range headers {
			r.Headers[i] = &sarama.RecordHeader{Key: []byte(h[0]), Value: []byte(h[1])}
		}
		return r
	}
	var sequences [partitions]int32
	return client{publish: sending(build, gathering(s, func(records []*sarama.Record) error {
		var batches [partitions][]*sarama.Record
		for _, r := range records {
			p := crc32.ChecksumIEEE(r.Key) % partitions
			r.OffsetDelta = int64(len(batches[p]))
			batches[p] = append(batches[p], r)
		}
		requests, now := map[*sarama.Broker]*sarama.ProduceRequest{}, time.Now()
		for p, batch := range batches {
			if len(batch) == 0 {
				continue
			}
			if requests[leaders[p]] == nil {
				requests[leaders[p]] = &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: int32(patience.Milliseconds())}
			}
			requests[leaders[p]].AddBatch(s.name, int32(p), &sarama.RecordBatch{
				Version: 2, Records: batch, LastOffsetDelta: int32(len(batch) - 1), FirstTimestamp: now, MaxTimestamp: now,
				ProducerID: id.ProducerID, ProducerEpoch: id.ProducerEpoch, FirstSequence: sequences[p],
			})
			sequences[p] += int32(len(batch))
		}
		return produce(s.name, requests)
	}))}
}

func produce(topic string, requests map[*sarama.Broker]*sarama.ProduceRequest) error {
	for leader, request := range requests {
		response, err := leader.Produce(request)
		if err != nil {
			return err
		}
		for _, block := range response.Blocks[topic] {
			if !errors.Is(block.Err, sarama.ErrNoError) {
				return block.Err
			}
		}
	}
	return nil
}
