package kafka

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

func blockOf(batches ...*sarama.RecordBatch) *sarama.FetchResponseBlock {
	block := &sarama.FetchResponseBlock{}
	for _, batch := range batches {
		block.RecordsSet = append(block.RecordsSet, &sarama.Records{RecordBatch: batch})
	}
	return block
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
	var e encoder
	for range 2 {
		e.reset()
		batch := e.batch(sent, "mine", sarama.CompressionNone)
		if time.Since(batch.MaxTimestamp) > time.Hour {
			t.Fatalf("retention would go by %v", batch.MaxTimestamp)
		}
		p := decoder{partition: 3, inbox: "mine"}.decode(blockOf(batch), 0)
		for i, want := range sent {
			if got := p.deliveries[i].Record; !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
		if p := (decoder{inbox: "another"}).decode(blockOf(batch), 0); len(p.deliveries) != 0 || p.next != 300 {
			t.Fatalf("another inbox got %d records, up to %d", len(p.deliveries), p.next)
		}
	}
}

func TestDecodeAllocatesThriceARecord(t *testing.T) {
	r := &driver.Record{ID: "id", Key: "k", Time: 1, Body: make([]byte, 256), Headers: []driver.Header{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	block := blockOf(new(encoder).batch(slices.Repeat([]*driver.Record{r}, 100), "", sarama.CompressionNone))
	if n := testing.AllocsPerRun(10, func() { decoder{}.decode(block, 0) }); n > 310 {
		t.Errorf("%v allocations for 100 records", n)
	}
}

func TestDecodeFollowsTransactions(t *testing.T) {
	data := func(offset, producer int64) *sarama.RecordBatch {
		return &sarama.RecordBatch{FirstOffset: offset, ProducerID: producer, IsTransactional: true, Records: []*sarama.Record{{}}}
	}
	marker := func(offset, producer int64, kind byte) *sarama.RecordBatch {
		batch := data(offset, producer)
		batch.Control, batch.Records[0].Key = true, []byte{0, 0, 0, kind}
		return batch
	}
	const abort, commit = 0, 1
	block := blockOf(data(0, 7), data(1, 8), marker(2, 7, abort), data(3, 7), marker(4, 7, commit), data(5, 7), marker(6, 8, commit),
		marker(7, 7, abort), &sarama.RecordBatch{FirstOffset: 20, LastOffsetDelta: 5, PartialTrailingRecord: true})
	block.AbortedTransactions = []*sarama.AbortedTransaction{{ProducerID: 7, FirstOffset: 5}, {ProducerID: 7, FirstOffset: 0}}
	p := decoder{topic: "t"}.decode(block, 0)
	if !slices.Equal(receipts(p), []uint64{1, 3}) || p.next != 20 || p.deliveries[1].Record.ID != "t/0/3" {
		t.Errorf("got %v, up to %d", receipts(p), p.next)
	}
}

func TestDecodeReadsOldFormats(t *testing.T) {
	inner := &sarama.MessageSet{Messages: []*sarama.MessageBlock{
		{Offset: 0, Msg: &sarama.Message{Version: 1}}, {Offset: 1, Msg: &sarama.Message{Version: 1, Value: []byte("last")}},
	}}
	block := &sarama.FetchResponseBlock{RecordsSet: []*sarama.Records{{MsgSet: &sarama.MessageSet{Messages: []*sarama.MessageBlock{
		{Offset: 8, Msg: &sarama.Message{}}, {Offset: 9, Msg: &sarama.Message{}}, {Offset: 11, Msg: &sarama.Message{Version: 1, Set: inner}},
	}}}}}
	p := decoder{}.decode(block, 9)
	if !slices.Equal(receipts(p), []uint64{9, 10, 11}) || p.next != 12 || string(p.deliveries[2].Record.Body) != "last" {
		t.Errorf("got %v, up to %d", receipts(p), p.next)
	}
}

// This pins the private field of sarama's that afterEmptyBatches reads. The mock
// only carries the response through sarama's decoder.
func TestDecodePassesEmptiedBatches(t *testing.T) {
	response := &sarama.FetchResponse{Version: 11, Blocks: map[string]map[int32]*sarama.FetchResponseBlock{
		"t": {0: blockOf(&sarama.RecordBatch{Version: 2, FirstOffset: 40, LastOffsetDelta: 9})},
	}}
	server := sarama.NewMockBroker(t, 1)
	defer server.Close()
	server.SetHandlerByMap(map[string]sarama.MockResponse{
		"ApiVersionsRequest": sarama.NewMockApiVersionsResponse(t),
		"FetchRequest":       sarama.NewMockWrapper(response),
	})
	c := &client{opts: &options{clientID: "test"}}
	c.cluster = newCluster(configOf(t, "kafka://"+server.Addr()), c.opts)
	defer c.pool.close()
	decoded, err := c.fetch(t.Context(), server.Addr(), "t", c.newFetch(0))
	if err != nil {
		t.Fatal(err)
	}
	if p := (decoder{}).decode(decoded.GetBlock("t", 0), 42); p.next != 50 {
		t.Errorf("the next offset is %d, want 50", p.next)
	}
}

func TestFallbackIDFitsAField(t *testing.T) {
	long := strings.Repeat("t", longestName-1)
	a, b := decoder{topic: long + "a", partition: 1 << 30}.fallbackID(1<<62), decoder{topic: long + "b", partition: 1 << 30}.fallbackID(1<<62)
	if len(a) > 255 || a == b {
		t.Errorf("got %q and %q", a, b)
	}
}
