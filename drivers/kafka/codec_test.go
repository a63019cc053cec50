package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

func blockOf(batches ...[]byte) *fetched {
	return &fetched{Partition: 3, RecordBatches: slices.Concat(batches...)}
}

func batchAt(offset int64, records ...*driver.Record) []byte {
	return new(encoder).batch(kmsg.RecordBatch{FirstOffset: offset}, records, "", nil)
}

// mustDecode takes a block through a feed, and spoils the memory that the feed would use again.
func mustDecode(t *testing.T, inbox string, block *fetched, from int64) page {
	t.Helper()
	f := (&reader{topic: "t", inbox: inbox, pacer: logkit.NewPacer(1, time.Hour)}).newFeed(block.Partition, logkit.Checkpoint{Offset: from})
	if err := f.push(block); err != nil {
		t.Fatal(err)
	}
	p, some := page{next: f.next}, make([]driver.Delivery, 70)
	for f.decoder.left() > 0 || f.turn() {
		n, err := f.decoder.decode(some)
		if err != nil {
			t.Fatal(err)
		}
		used := f.current.batches
		p.deliveries = append(p.deliveries, some[:f.deliver(some[:n])]...)
		if f.current == nil {
			clear(used)
		}
	}
	return p
}

func receipts(p page) (offsets []uint64) {
	for _, d := range p.deliveries {
		offsets = append(offsets, d.Receipt)
	}
	return offsets
}

func TestRecordsSurviveEncoding(t *testing.T) {
	var sent []*driver.Record
	for i := range 300 { // enough to outgrow the encoder's memory several times
		sent = append(sent, &driver.Record{
			ID: fmt.Sprint("id-", i), Key: strings.Repeat("\xff", i%3), Subject: "a.b", Time: int64(i - 5), Shard: 3,
			Headers: []driver.Header{{Name: "empty"}, {Name: "\xfe", Value: fmt.Sprint(i)}}, Body: []byte{byte(i)},
		})
	}
	for name, codec := range codecs {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			t.Fatal(err)
		}
		var e encoder
		for range 2 {
			e.reset()
			block := blockOf(e.batch(kmsg.RecordBatch{}, sent[:100], "mine", compressor), e.batch(kmsg.RecordBatch{FirstOffset: 100}, sent[100:], "mine", compressor))
			p := mustDecode(t, "mine", block, 0)
			for i, want := range sent {
				if got := p.deliveries[i].Record; !reflect.DeepEqual(got, want) {
					t.Fatalf("%s: got %+v, want %+v", name, got, want)
				}
			}
		}
		if p := mustDecode(t, "another", blockOf(e.batch(kmsg.RecordBatch{}, sent, "mine", compressor)), 0); len(p.deliveries) != 0 || p.next != 300 {
			t.Fatalf("another inbox got %d records, up to %d", len(p.deliveries), p.next)
		}
	}
}

func TestAnotherClientReadsBatches(t *testing.T) {
	block := blockOf(batchAt(7, &driver.Record{ID: "a", Time: 1}, &driver.Record{Key: "k", Body: []byte("body")}))
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, block, decompressor, nil)
	if read.Err != nil || next != 9 || len(read.Records) != 2 {
		t.Fatalf("got %+v, up to %d", read, next)
	}
	empty, keyed := read.Records[0], read.Records[1]
	if empty.Key != nil || empty.Value == nil || string(empty.Headers[0].Value) != "a" || string(keyed.Key) != "k" || string(keyed.Value) != "body" {
		t.Errorf("got %+v and %+v", empty, keyed)
	}
	if time.Since(empty.Timestamp) > time.Hour {
		t.Errorf("retention would go by %v", empty.Timestamp)
	}
}

func TestDecodeAllocatesOnceARecord(t *testing.T) {
	r := &driver.Record{ID: "id", Key: "k", Time: 1, Body: make([]byte, 256), Headers: []driver.Header{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	block := blockOf(batchAt(0, slices.Repeat([]*driver.Record{r}, 1000)...))
	if n := testing.AllocsPerRun(10, func() { mustDecode(t, "", block, 0) }); n > 1100 {
		t.Errorf("%v allocations for 1,000 records", n)
	}
}

func TestAKeptRecordFreesItsResponse(t *testing.T) {
	small, large := &driver.Record{ID: "small"}, &driver.Record{ID: "large", Body: make([]byte, 100<<10)}
	block := blockOf(batchAt(0, slices.Repeat([]*driver.Record{small, small, large}, 10)...))
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // Pools empty on the second.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, kept := live(), make([]*driver.Record, 100)
	for i := range kept {
		kept[i] = mustDecode(t, "", block, 0).deliveries[i%10*3].Record
	}
	if each := (live() - before) / int64(len(kept)); each > 2*slabBytes {
		t.Errorf("a small record keeps %d bytes alive", each)
	}
	runtime.KeepAlive(kept)
	runtime.KeepAlive(block)
}

func TestDecodeFollowsTransactions(t *testing.T) {
	batch := func(offset, producer int64, attributes int16, key string) []byte {
		from := kmsg.RecordBatch{FirstOffset: offset, ProducerID: producer, Attributes: transactionalBit | attributes}
		return new(encoder).batch(from, []*driver.Record{{Key: key}}, "", nil)
	}
	data := func(offset, producer int64) []byte { return batch(offset, producer, 0, "") }
	marker := func(offset, producer int64, kind string) []byte {
		return batch(offset, producer, controlBit, "\x00\x00\x00"+kind)
	}
	const abort, commit = "\x00", "\x01"
	block := blockOf(data(0, 7), data(1, 8), marker(2, 7, abort), data(3, 7), marker(4, 7, commit), data(5, 7), marker(6, 8, commit),
		marker(7, 7, abort), data(20, 8)[:70])
	block.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7, FirstOffset: 5}, {ProducerID: 7, FirstOffset: 0}}
	p := mustDecode(t, "", block, 0)
	if !slices.Equal(receipts(p), []uint64{1, 3}) || p.next != 8 || p.deliveries[1].Record.ID != "t/3/3" {
		t.Errorf("got %v, up to %d", receipts(p), p.next)
	}
}

// legacy fills in the length and the checksum of a message.
func legacy(m interface{ AppendTo([]byte) []byte }) []byte {
	b := m.AppendTo(nil)
	binary.BigEndian.PutUint32(b[lengthEnd-4:], uint32(len(b)-lengthEnd))
	binary.BigEndian.PutUint32(b[lengthEnd:], crc32.ChecksumIEEE(b[magicAt:]))
	return b
}

func TestDecodeReadsOldFormats(t *testing.T) {
	compressor, err := kgo.DefaultCompressor(kgo.GzipCompression())
	if err != nil {
		t.Fatal(err)
	}
	inner := slices.Concat(legacy(&kmsg.MessageV1{Magic: 1}), legacy(&kmsg.MessageV1{Offset: 1, Magic: 1, Timestamp: 5, Value: []byte("last")}))
	inner, codec := compressor.Compress(&new(encoder).compressed, inner)
	p := mustDecode(t, "", blockOf(legacy(&kmsg.MessageV0{Offset: 8}), legacy(&kmsg.MessageV0{Offset: 9}),
		legacy(&kmsg.MessageV1{Offset: 11, Magic: 1, Attributes: int8(codec), Value: inner})), 9)
	if !slices.Equal(receipts(p), []uint64{9, 10, 11}) || p.next != 12 {
		t.Fatalf("got %v, up to %d", receipts(p), p.next)
	}
	if first, last := p.deliveries[0].Record, p.deliveries[2].Record; first.Time != 0 || last.Time != 5 || string(last.Body) != "last" {
		t.Errorf("got %+v and %+v", first, last)
	}
}

func TestDecodePassesEmptiedBatches(t *testing.T) {
	emptied := seal((&kmsg.RecordBatch{Magic: batchMagic, FirstOffset: 40, LastOffsetDelta: 9}).AppendTo(nil))
	if p := mustDecode(t, "", blockOf(emptied), 42); p.next != 50 {
		t.Errorf("the next offset is %d, want 50", p.next)
	}
}

func TestDecodeStopsAtADamagedBatch(t *testing.T) {
	r := &driver.Record{ID: "id", Body: []byte("body")}
	flipped, unknown := batchAt(1, r, r), batchAt(1, r)
	flipped[len(flipped)-1]++
	unknown[magicAt] = 3
	for name, damaged := range map[string][]byte{"flipped": flipped, "unknown": unknown} {
		if p := mustDecode(t, "", blockOf(batchAt(0, r), damaged, batchAt(3, r)), 0); !slices.Equal(receipts(p), []uint64{0}) || p.next != 1 {
			t.Errorf("%s: got %v, up to %d", name, receipts(p), p.next)
		}
		if p, err := decodePage("t", blockOf(damaged, batchAt(3, r)), 1); err == nil || len(p.deliveries) > 0 || p.next != 1 {
			t.Errorf("%s: got %v, up to %d, and %v", name, receipts(p), p.next, err)
		}
	}
}

func TestAMalformedRecordFailsAfterThoseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &reader{topic: "t", pacer: logkit.NewPacer(1, time.Hour)}
		r.lost, r.fail = context.WithCancelCause(t.Context())
		f, sound := r.newFeed(3, logkit.Checkpoint{}), &driver.Record{ID: "id"}
		cut := batchAt(1, sound, sound)
		if err := f.push(blockOf(batchAt(0, sound), seal(cut[:len(cut)-1]), batchAt(3, sound))); err != nil {
			t.Fatal(err)
		}
		into := make([]driver.Delivery, 10)
		if n, err := f.Fetch(r.lost, into); n != 2 || err != nil {
			t.Fatalf("got %d records and %v", n, err)
		}
		f.Ack(0)
		f.Ack(1)
		if _, err := f.Fetch(r.lost, into); err == nil || !errors.Is(context.Cause(r.lost), errMalformed) {
			t.Errorf("got %v, and the reader ended with %v", err, context.Cause(r.lost))
		}
		if at := f.checkpoint(0); at.Offset != 2 {
			t.Errorf("would commit %d", at.Offset)
		}
	})
}

// FuzzDecode compares with franz-go wherever both can read a batch.
func FuzzDecode(f *testing.F) {
	const headerSize = 61
	f.Add(batchAt(0, &driver.Record{ID: "id", Key: "k", Body: []byte("body"), Headers: []driver.Header{{Name: "a", Value: "b"}}})[headerSize:])
	f.Fuzz(func(t *testing.T, records []byte) {
		_, _ = decodePage("t", blockOf(records), 0)
		block := blockOf(seal((&kmsg.RecordBatch{Magic: batchMagic, NumRecords: 1, Records: records}).AppendTo(nil)))
		p, err := decodePage("t", block, 0)
		theirs, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, block, decompressor, nil)
		if err != nil || len(theirs.Records) == 0 || theirs.Records[0].Offset < 0 {
			return
		}
		if want := theirs.Records[0]; len(p.deliveries) == 0 || p.deliveries[0].Receipt != uint64(want.Offset) || !slices.Equal(p.deliveries[0].Record.Body, want.Value) {
			t.Errorf("got %+v, want %+v", p.deliveries, want)
		}
	})
}

func TestFallbackIDFitsAField(t *testing.T) {
	long := strings.Repeat("t", longestName-1)
	a, b := (&decoder{topic: long + "a", partition: 1 << 30}).fallbackID(1<<62), (&decoder{topic: long + "b", partition: 1 << 30}).fallbackID(1<<62)
	if len(a) > 255 || a == b {
		t.Errorf("got %q and %q", a, b)
	}
}
