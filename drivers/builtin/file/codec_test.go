package file

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
	"github.com/ferry/ferry/drivers/builtin/internal/codec"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// fullRecord has every field set.
var fullRecord = driver.Record{
	ID: "id", Key: "k\x00\xff", Subject: "a.b", CorrelationID: "c", ReplyTo: "r",
	Headers: []driver.Header{{Name: "h", Value: "v"}, {Name: "empty"}}, Body: []byte{0, 1, 2},
	Time: -1, DeliverAt: 2, ExpiresAt: math.MaxInt64, Due: 4, Release: math.MinInt64,
	Attempts: 7, Shard: driver.AnyShard, High: true, Undecodable: true,
}

func TestEveryFieldIsStored(t *testing.T) {
	for field, value := range reflect.ValueOf(fullRecord).Fields() {
		if value.IsZero() {
			t.Errorf("add %s to fullRecord, and to the codec", field.Name)
		}
	}
	got, err := decodeRecord(codec.AppendRecord(nil, &fullRecord))
	if err != nil || !reflect.DeepEqual(*got, fullRecord) {
		t.Errorf("got %+v, %v", got, err)
	}
	if n := len(codec.AppendRecord(nil, &driver.Record{})); n < codec.LeastRecord {
		t.Errorf("an empty record has %d bytes", n)
	}
}

func FuzzRecordsSurviveAChunk(f *testing.F) {
	f.Add("id", "", []byte("body"), int64(-5), int32(3), uint8(2))
	f.Add("", "\xff", []byte{}, int64(math.MaxInt64), int32(math.MinInt32), uint8(200))
	f.Fuzz(func(t *testing.T, a, b string, body []byte, n int64, small int32, headers uint8) {
		r := &driver.Record{ID: a, Key: b, ReplyTo: a, Body: append([]byte(nil), body...), Time: n, Due: ^n, Attempts: small, Shard: ^small, High: n < 0}
		for range headers {
			r.Headers = append(r.Headers, driver.Header{Name: b, Value: a})
		}
		want := []driver.Record{*r, {}, fullRecord, *r}
		var entries []store.Entry
		for _, r := range want {
			entries = append(entries, store.Entry{Record: &r})
		}
		if got, err := decodeChunk(appendChunk(nil, entries)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(codec.AppendRecord(nil, &fullRecord))
	f.Add(appendChunk(nil, []store.Entry{{Record: &fullRecord}, {Record: &fullRecord}}))
	f.Add(appendDestination(nil, store.Destination{Name: "q", Lanes: []store.Extent{{First: 1, End: 5}}}))
	f.Add(appendGroup(nil, store.Group{Name: "g", Cursors: []store.Cursor{{Next: 9, Unacked: []uint64{2, 7}}}}))
	f.Add(appendCatalogEntry(nil, store.CatalogEntry{Namespace: "n", Data: []byte("x")}))
	f.Fuzz(func(t *testing.T, value []byte) {
		checkDecoder(t, value, decodeRecord, codec.AppendRecord)
		checkDecoder(t, value, decodeDestination, appendDestination)
		checkDecoder(t, value, decodeGroup, appendGroup)
		checkDecoder(t, value, decodeCatalogEntry, appendCatalogEntry)
		if _, err := decodeChunk(value); err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
	})
}

// checkDecoder requires that a value is refused as damaged, or survives a round trip.
func checkDecoder[V any](t *testing.T, value []byte, decode func([]byte) (V, error), encode func([]byte, V) []byte) {
	v, err := decode(value)
	if err != nil {
		mustFail(t, err, ErrDamaged, "")
		return
	}
	again, err := decode(encode(nil, v))
	bt.Must(t, err)
	if !reflect.DeepEqual(v, again) {
		t.Fatalf("%+v came back as %+v", v, again)
	}
}
