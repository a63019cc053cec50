package kafka

import (
	"time"
	"unicode/utf8"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// inboxHeader says whom a record in the topic of replies is for.
const inboxHeader = driver.HeaderPrefix + "inbox"

// wire packs the headers whose names are not UTF-8, which Kafka reads as text.
// Kafka has no place for an ID, so it goes where Watermill's services find it.
var wire = driver.Wire{IDHeader: driver.WatermillID, Holds: func(name, _ string) bool { return utf8.ValidString(name) }}

// encoder builds record batches in memory that it uses again after reset.
type encoder struct {
	text     []byte
	records  []sarama.Record
	headers  []sarama.RecordHeader
	pointers []*sarama.RecordHeader
}

// reset takes back the memory of all batches so far, unless it is a lot.
func (e *encoder) reset() {
	const keep = 1 << 20
	if cap(e.text) > keep || cap(e.headers) > keep/48 {
		*e = encoder{}
	}
	clear(e.records) // They refer to bodies.
	e.text, e.records, e.headers, e.pointers = e.text[:0], e.records[:0], e.headers[:0], e.pointers[:0]
}

// bytes never returns nil, which Kafka tells from empty.
func (e *encoder) bytes(s string) []byte {
	if s == "" {
		return []byte{}
	}
	e.text = append(e.text, s...)
	return e.text[len(e.text)-len(s):]
}

func (e *encoder) header(name, value string) {
	e.headers = append(e.headers, sarama.RecordHeader{Key: e.bytes(name), Value: e.bytes(value)})
	e.pointers = append(e.pointers, &e.headers[len(e.headers)-1])
}

// batch stamps records with the present, since retention goes by that stamp.
func (e *encoder) batch(records []*driver.Record, inbox string, codec sarama.CompressionCodec) *sarama.RecordBatch {
	now := time.Now()
	batch := &sarama.RecordBatch{
		Version: 2, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault, PartitionLeaderEpoch: -1,
		FirstTimestamp: now, MaxTimestamp: now,
		LastOffsetDelta: int32(len(records) - 1), Records: make([]*sarama.Record, len(records)),
	}
	for i, r := range records {
		first := len(e.pointers)
		wire.Encode(r, driver.FieldKey, e.header)
		if inbox != "" {
			e.header(inboxHeader, inbox)
		}
		record := sarama.Record{OffsetDelta: int64(i), Value: r.Body, Headers: e.pointers[first:]}
		if r.Key != "" {
			record.Key = e.bytes(r.Key)
		}
		if r.Body == nil {
			record.Value = []byte{} // not a tombstone
		}
		e.records = append(e.records, record)
		batch.Records[i] = &e.records[len(e.records)-1]
	}
	return batch
}
