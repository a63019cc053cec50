package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry/ferry/core/driver"
)

// inboxHeader says whom a record in the topic of replies is for.
const inboxHeader = driver.HeaderPrefix + "inbox"

// wire packs the headers whose names are not UTF-8, which Kafka reads as text.
// Kafka has no place for an ID, so it goes where Watermill's services find it.
var wire = driver.Wire{IDHeader: driver.WatermillID, Holds: func(name, _ string) bool { return utf8.ValidString(name) }}

// encoder builds record batches in memory that it uses again after reset.
type encoder struct {
	batches    []byte
	compressed bytes.Buffer
	// front and headers are what comes before and after one record's body.
	front, headers []byte
	headerCount    int32
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// reset takes back the memory of all batches so far.
func (e *encoder) reset() { e.batches = e.batches[:0] }

func (e *encoder) header(name, value string) {
	e.headers = kbin.AppendVarintString(kbin.AppendVarintString(e.headers, name), value)
	e.headerCount++
}

func (e *encoder) record(index int, r *driver.Record, inbox string) {
	e.headers, e.headerCount = e.headers[:0], 0
	wire.Encode(r, driver.FieldKey, e.header)
	if inbox != "" {
		e.header(inboxHeader, inbox)
	}
	// It has no attributes, and the batch's time.
	e.front = kbin.AppendVarint(append(e.front[:0], 0, 0), int32(index))
	if r.Key == "" {
		e.front = kbin.AppendVarintBytes(e.front, nil)
	} else {
		e.front = kbin.AppendVarintString(e.front, r.Key)
	}
	// A nil body has a length too, or it would be a tombstone.
	e.front = kbin.AppendVarint(e.front, int32(len(r.Body)))
	size := len(e.front) + len(r.Body) + kbin.VarintLen(e.headerCount) + len(e.headers)
	e.batches = append(append(kbin.AppendVarint(e.batches, int32(size)), e.front...), r.Body...)
	e.batches = append(kbin.AppendVarint(e.batches, e.headerCount), e.headers...)
}

// batch completes one that says who produces it. It stamps the records with the
// present, since retention goes by that stamp. The compressor may be nil.
func (e *encoder) batch(batch kmsg.RecordBatch, records []*driver.Record, inbox string, compressor kgo.Compressor) []byte {
	now := time.Now().UnixMilli()
	batch.Magic, batch.PartitionLeaderEpoch, batch.FirstTimestamp, batch.MaxTimestamp = batchMagic, -1, now, now
	batch.NumRecords, batch.LastOffsetDelta = int32(len(records)), int32(len(records)-1)
	start := len(e.batches)
	e.batches = batch.AppendTo(e.batches)
	headerEnd := len(e.batches)
	for i, r := range records {
		e.record(i, r, inbox)
	}
	if compressor != nil {
		e.compressed.Reset()
		if packed, codec := compressor.Compress(&e.compressed, e.batches[headerEnd:]); codec != kgo.CodecError {
			batch.Records, batch.Attributes = packed, int16(codec)
			e.batches = batch.AppendTo(e.batches[:start])
		}
	}
	return seal(e.batches[start:])
}

// seal fills in the length and the checksum of a batch.
func seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[lengthEnd-4:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[checksumEnd-4:], crc32.Checksum(batch[checksumEnd:], castagnoli))
	return batch
}
