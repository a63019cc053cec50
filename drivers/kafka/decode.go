package kafka

import (
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry/ferry/core/driver"
)

// slabBytes is about how many bytes of a batch the records that share memory come
// from. One that waits for long keeps that alive, and not megabytes.
const slabBytes = 16 << 10

// decoder copies the records of one partition out of the batches that [sift] kept.
type decoder struct {
	topic     string
	partition int32
	// inbox, if set, selects the replies to keep.
	inbox string
	// from is the first offset to keep.
	from int64

	// batches are those after batch, whose records are still unread.
	batches []byte
	batch   kmsg.RecordBatch
	unread  kbin.Reader

	// shared is how many bytes of records have been put in the slabs that follow.
	shared  int
	records []driver.Record
	headers []driver.Header
	bodies  []byte
	// absorbed is where a record's headers gather, until their number is known.
	absorbed []driver.Header
}

// left is how many bytes are not yet decoded.
func (d *decoder) left() int { return len(d.batches) + len(d.unread.Src) }

// rest lets go of the batches, and of the records so far.
func (d *decoder) rest() {
	*d = decoder{topic: d.topic, partition: d.partition, inbox: d.inbox, absorbed: d.absorbed}
}

// decode fills the start of into, until it has about feedBytes or nothing is left.
func (d *decoder) decode(into []driver.Delivery) (n int, err error) {
	for size := 0; n < len(into) && size < feedBytes && d.left() > 0; {
		if len(d.unread.Src) == 0 {
			if err := d.openBatch(); err != nil {
				return n, unreadable(d.topic, d.partition, d.batch.FirstOffset, err)
			}
			continue
		}
		raw, ok := readRecord(&d.unread, &d.batch)
		if ok && (raw.offset < d.from || d.inbox != "" && !isFor(d.inbox, raw.headers)) {
			continue
		}
		var r *driver.Record
		if ok {
			r, ok = d.record(raw)
		}
		if !ok {
			return n, unreadable(d.topic, d.partition, d.batch.FirstOffset, errMalformed)
		}
		into[n] = driver.Delivery{Record: r, Receipt: uint64(raw.offset)}
		n, size = n+1, size+raw.size
	}
	return n, nil
}

func (d *decoder) openBatch() (err error) {
	var raw []byte
	raw, d.batches = cutBatch(d.batches)
	if err := d.batch.ReadFrom(raw); err != nil {
		return err
	}
	d.unread.Src, err = decompressor.Decompress(d.batch.Records, kgo.CompressionCodecType(d.batch.Attributes&codecBits))
	return err
}

// rawRecord is a record that shares the memory of its batch.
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

// record reports false if the headers are malformed.
func (d *decoder) record(from rawRecord) (_ *driver.Record, ok bool) {
	const leastWeight = 256 // what an empty record takes in memory
	weight := max(from.size, leastWeight)
	if d.shared += weight; d.shared > slabBytes {
		d.shared, d.records, d.headers, d.bodies = weight, nil, nil, nil
	}
	alike := 1 + min(d.left()/from.size, max(slabBytes-d.shared, 0)/weight)
	r := &take(&d.records, 1, alike)[0]

	// The text is the record's own, since a handler may keep any part of it.
	var joined strings.Builder
	joined.Grow(len(from.key) + len(from.headers))
	joined.Write(from.key)
	joined.Write(from.headers)
	text := joined.String()
	r.Key, r.Shard, r.Time, r.Headers = text[:len(from.key)], d.partition, max(from.time, 0), d.absorbed[:0]
	in := kbin.Reader{Src: from.headers}
	cut := func() string {
		n := len(in.VarintBytes())
		end := len(text) - len(in.Src)
		return text[end-n : end]
	}
	for range in.VarintArrayLen() {
		if name, value := cut(), cut(); name != inboxHeader {
			wire.Absorb(r, name, value)
		}
	}
	d.absorbed = r.Headers
	r.Headers, r.Body = take(&d.headers, len(d.absorbed), alike), take(&d.bodies, len(from.body), alike)
	copy(r.Headers, d.absorbed)
	copy(r.Body, from.body)
	if r.ID == "" {
		r.ID = d.fallbackID(from.offset)
	}
	return r, in.Ok()
}

// take cuts n elements off a slab, which it refills for so many more such calls.
func take[T any](slab *[]T, n, calls int) []T {
	if len(*slab) < n {
		*slab = make([]T, n*calls)
	}
	taken := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return taken
}

func isFor(inbox string, headers []byte) bool {
	in := kbin.Reader{Src: headers}
	for range in.VarintArrayLen() {
		if name, value := in.VarintBytes(), in.VarintBytes(); string(name) == inboxHeader && string(value) == inbox {
			return true
		}
	}
	return false
}

// fallbackID is "topic/partition/offset", with a very long topic name shortened
// so that the ID is one that may be published again.
func (d *decoder) fallbackID(offset int64) string {
	const longestTopic = 255 - len("/2147483647/9223372036854775807")
	topic := d.topic
	if len(topic) > longestTopic {
		topic = driver.Naming{Max: longestTopic}.Derive(topic)
	}
	return topic + "/" + strconv.Itoa(int(d.partition)) + "/" + strconv.FormatInt(offset, 10)
}
