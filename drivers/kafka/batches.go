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

	"github.com/ferry/ferry/core/driver"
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

// page is what one fetch gave for one partition.
type page struct {
	deliveries []driver.Delivery
	// next is the offset to fetch from afterwards.
	next int64
}

// decodeBlock leaves out what lies before from, transaction markers, aborted
// records and, if there is an inbox, the replies for others. It stops at a batch
// that cannot be read, which is an error only if nothing came before it.
func decodeBlock(topic, inbox string, block *fetched, from int64) (page, error) {
	d := decoder{topic: topic, partition: block.Partition, inbox: inbox, page: page{next: from}}
	if err := failure(sarama.KError(block.ErrorCode), "read topic", topic); err != nil {
		return d.page, err
	}
	t := newTransactions(block.AbortedTransactions)
	for rest := block.RecordBatches; len(rest) > magicAt; {
		size := lengthEnd + int64(binary.BigEndian.Uint32(rest[lengthEnd-4:]))
		if size > int64(len(rest)) {
			break // The broker cuts the last batch off at the limit.
		}
		before := d.page
		d.left = len(rest)
		if err := d.addBatch(rest[:size], &t); err != nil && before.next == from {
			return before, fmt.Errorf("kafka: topic %q, partition %d: cannot read the batch at offset %d: %w", topic, d.partition, from, err)
		} else if err != nil {
			return before, nil
		}
		rest = rest[size:]
	}
	return d.page, nil
}

func (d *decoder) addBatch(raw []byte, t *transactions) error {
	if len(raw) <= magicAt {
		return errMalformed
	}
	if raw[magicAt] != batchMagic {
		return d.addLegacy(raw)
	}
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(raw); err != nil {
		return err
	}
	if crc32.Checksum(raw[checksumEnd:], castagnoli) != uint32(batch.CRC) {
		return errors.New("its checksum is wrong")
	}
	records, err := decompressor.Decompress(batch.Records, kgo.CompressionCodecType(batch.Attributes&codecBits))
	if err != nil {
		return err
	}
	d.left += len(records) - len(batch.Records)
	// Compaction keeps the last offset, even of a batch that it has emptied.
	last := batch.FirstOffset + int64(batch.LastOffsetDelta)
	aborted := t.aborted(&batch, last)
	for in := (kbin.Reader{Src: records}); len(in.Src) > 0; {
		r, ok := readRecord(&in, &batch)
		switch {
		case !ok:
			return errMalformed
		case batch.Attributes&controlBit != 0:
			t.mark(batch.ProducerID, r.key)
		case !aborted && !d.add(r):
			return errMalformed
		}
	}
	d.next = max(d.next, last+1)
	return nil
}

// rawRecord is a record that shares the memory of its response.
type rawRecord struct {
	offset, time int64
	key, body    []byte
	// headers is their count, and then each name and value after its length.
	headers []byte
	// size is what it takes in its batch.
	size int
}

func readRecord(in *kbin.Reader, batch *kmsg.RecordBatch) (r rawRecord, ok bool) {
	fields := kbin.Reader{Src: in.VarintBytes()}
	r.size = len(fields.Src)
	fields.Int8() // Its attributes are unused.
	r.time, r.offset = batch.FirstTimestamp+fields.Varlong(), batch.FirstOffset+int64(fields.Varint())
	if batch.Attributes&logAppendTimeBit != 0 {
		r.time = batch.MaxTimestamp
	}
	r.key, r.body = fields.VarintBytes(), fields.VarintBytes()
	r.headers = fields.Src
	return r, in.Ok() && fields.Ok()
}

// addLegacy reads the formats from before Kafka 0.11, which old topics may still hold.
func (d *decoder) addLegacy(raw []byte) error {
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: d.next}, &fetched{RecordBatches: raw}, decompressor, nil)
	for _, r := range read.Records {
		d.add(rawRecord{offset: r.Offset, time: r.Timestamp.UnixMilli(), key: r.Key, body: r.Value, headers: []byte{0}, size: len(raw)})
	}
	d.next = max(d.next, next)
	return read.Err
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
