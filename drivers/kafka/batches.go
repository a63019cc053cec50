package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The layout of a record batch.
const (
	// The length counts from lengthEnd, and the checksum covers all from checksumEnd.
	lengthEnd, magicAt, checksumEnd = 12, 16, 21
	batchMagic                      = 2

	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	decompressor = kgo.DefaultDecompressor()
	errMalformed = errors.New("a record is malformed")
)

// fetched is a partition's part of a response.
type fetched = kmsg.FetchResponseTopicPartition

// sift appends to kept the batches of a block that hold records for a reader, and
// returns the offset to fetch from afterwards. It stops at a batch that is damaged,
// which is an error only if nothing came before it.
func sift(kept []byte, topic string, block *fetched, from int64) (_ []byte, next int64, err error) {
	if err := failure(sarama.KError(block.ErrorCode), "read topic", topic); err != nil {
		return kept, from, err
	}
	s := sifter{kept: kept, next: from, transactions: newTransactions(block.AbortedTransactions)}
	// The broker cuts the last batch off at the limit.
	for batch, rest := cutBatch(block.RecordBatches); batch != nil && err == nil; batch, rest = cutBatch(rest) {
		err = s.add(batch)
	}
	if err != nil && s.next == from {
		return kept, from, unreadable(topic, block.Partition, from, err)
	}
	return s.kept, s.next, nil
}

func unreadable(topic string, partition int32, offset int64, cause error) error {
	return fmt.Errorf("kafka: topic %q, partition %d: cannot read the batch at offset %d: %w", topic, partition, offset, cause)
}

// cutBatch returns nil unless batches start with a whole one.
func cutBatch(batches []byte) (first, rest []byte) {
	if len(batches) < lengthEnd {
		return nil, nil
	}
	size := lengthEnd + int64(binary.BigEndian.Uint32(batches[lengthEnd-4:]))
	if size > int64(len(batches)) {
		return nil, nil
	}
	return batches[:size], batches[size:]
}

type sifter struct {
	kept []byte
	next int64
	transactions
}

func (s *sifter) add(raw []byte) error {
	if len(raw) <= magicAt {
		return errMalformed
	}
	if raw[magicAt] != batchMagic {
		return s.addLegacy(raw)
	}
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(raw); err != nil {
		return err
	}
	if crc32.Checksum(raw[checksumEnd:], castagnoli) != uint32(batch.CRC) {
		return errors.New("its checksum is wrong")
	}
	// Compaction keeps the last offset, even of a batch that it has emptied.
	last := batch.FirstOffset + int64(batch.LastOffsetDelta)
	switch aborted := s.aborted(&batch, last); {
	case batch.Attributes&controlBit != 0:
		marker, _ := readRecord(&kbin.Reader{Src: batch.Records}, &batch)
		s.mark(batch.ProducerID, marker.key)
	case !aborted && batch.NumRecords > 0:
		s.kept = append(s.kept, raw...)
	}
	s.next = max(s.next, last+1)
	return nil
}

// addLegacy makes batches of the formats from before Kafka 0.11, which old topics may still hold.
func (s *sifter) addLegacy(raw []byte) error {
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: s.next}, &fetched{RecordBatches: raw}, decompressor, nil)
	if read.Err != nil {
		return read.Err
	}
	for _, r := range read.Records {
		const lengthSize = 1 // that of the length 0
		fields := (&kmsg.Record{Key: r.Key, Value: r.Value}).AppendTo(nil)[lengthSize:]
		batch := kmsg.RecordBatch{
			Magic: batchMagic, FirstOffset: r.Offset, FirstTimestamp: r.Timestamp.UnixMilli(),
			NumRecords: 1, Records: kbin.AppendVarintBytes(nil, fields),
		}
		s.kept = append(s.kept, seal(batch.AppendTo(nil))...)
	}
	s.next = max(s.next, next)
	return nil
}

// transactions follows which producers are in a transaction that was aborted.
type transactions struct {
	ahead    []kmsg.FetchResponseTopicPartitionAbortedTransaction
	aborting map[int64]bool
}

func newTransactions(aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction) transactions {
	slices.SortFunc(aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	t := transactions{ahead: aborted}
	if len(aborted) > 0 {
		t.aborting = map[int64]bool{}
	}
	return t
}

// aborted must be asked about each batch, in order.
func (t *transactions) aborted(batch *kmsg.RecordBatch, last int64) bool {
	for ; len(t.ahead) > 0 && t.ahead[0].FirstOffset <= last; t.ahead = t.ahead[1:] {
		t.aborting[t.ahead[0].ProducerID] = true
	}
	return batch.Attributes&transactionalBit != 0 && t.aborting[batch.ProducerID]
}

// mark reads a control record's key, which is a version and a type.
func (t *transactions) mark(producer int64, key []byte) {
	const abort = 0
	if len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == abort {
		delete(t.aborting, producer)
	}
}
