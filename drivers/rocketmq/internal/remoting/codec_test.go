package remoting

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"maps"
	"reflect"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// stored builds a message as the broker keeps it.
func stored(magic, flags uint32, body, properties []byte) []byte {
	be := binary.BigEndian
	host := func(b []byte, v6 uint32) []byte {
		if flags&v6 != 0 {
			b = append(b, make([]byte, 12)...)
		}
		return be.AppendUint32(append(b, 10, 0, 0, 1), 10911)
	}
	b := append(be.AppendUint32(make([]byte, 4), magic), make([]byte, 12)...)
	b = be.AppendUint32(be.AppendUint64(be.AppendUint64(b, 7), 4096), flags)
	b = host(be.AppendUint64(b, 1000), primitive.FlagBornHostV6)
	b = host(be.AppendUint64(b, 2000), primitive.FlagStoreHostV6)
	b = append(be.AppendUint32(append(b, make([]byte, 12)...), uint32(len(body))), body...)
	if magic == magicLongTopic {
		b = append(b, 0)
	}
	b = append(be.AppendUint16(append(b, 1, 't'), uint16(len(properties))), properties...)
	be.PutUint32(b, uint32(len(b)))
	return b
}

func TestEncodingIsTheLibrarys(t *testing.T) {
	theirs := primitive.NewMessage("t", []byte("body")).WithTag("größe")
	if ours := AppendMessage(nil, AppendProperty(nil, "TAGS", "größe"), theirs.Body); !bytes.Equal(ours, theirs.Marshal()) {
		t.Errorf("got %q, want %q", ours, theirs.Marshal())
	}
}

func TestDecodingIsTheLibrarys(t *testing.T) {
	properties := AppendProperty(AppendProperty(nil, "a", "1"), "b", "2")
	for _, flags := range []uint32{0, primitive.FlagBornHostV6, primitive.FlagStoreHostV6} {
		data := stored(magicShortTopic, flags, []byte("body"), properties)
		theirs := primitive.DecodeMessage(data)[0]
		ours, rest, err := CutMessage(append(data, "next"...))
		if err != nil || string(rest) != "next" {
			t.Fatalf("rest %q, error %v", rest, err)
		}
		body, _ := ours.Body(0)
		got := []any{ours.Offset, ours.Born, ours.Stored, ours.StoreID(), body, maps.Collect(ours.Properties)}
		want := []any{theirs.QueueOffset, theirs.BornTimestamp, theirs.StoreTimestamp, theirs.OffsetMsgId, theirs.Body, theirs.GetProperties()}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestShortMessagesAreErrors(t *testing.T) {
	for _, magic := range []uint32{magicShortTopic, magicLongTopic} {
		data := stored(magic, 0, []byte("body"), []byte("a\x011\x02"))
		for n := range len(data) + 1 {
			if _, _, err := CutMessage(data[:n]); (err == nil) != (n == len(data)) {
				t.Errorf("%d of %d bytes: %v", n, len(data), err)
			}
		}
	}
}

func TestLibrarysDecoderPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("it no longer does, so it may be fit for use")
		}
	}()
	data := stored(magicShortTopic, 0, nil, nil)
	data[84] = 0xff // the body's length
	primitive.DecodeMessage(data)
}

func TestCompressedBodies(t *testing.T) {
	plain := bytes.Repeat([]byte("abc"), 1000)
	for kind, compressor := range map[uint32]func(io.Writer) io.WriteCloser{
		0:              func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		3 << 8:         func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		compressionLZ4: func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		compressionZstd: func(w io.Writer) io.WriteCloser {
			encoder, _ := zstd.NewWriter(w)
			return encoder
		},
	} {
		var packed bytes.Buffer
		w := compressor(&packed)
		if _, err := w.Write(plain); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		m, _, _ := CutMessage(stored(magicShortTopic, kind|primitive.FlagCompressed, packed.Bytes(), nil))
		if body, ok := m.Body(len(plain)); !ok || !bytes.Equal(body, plain) {
			t.Errorf("kind %#x was not inflated", kind)
		}
		if body, ok := m.Body(len(plain) - 1); ok || !bytes.Equal(body, packed.Bytes()) {
			t.Errorf("kind %#x went over the limit", kind)
		}
		m.body = []byte("not compressed at all")
		if _, ok := m.Body(len(plain)); ok {
			t.Errorf("kind %#x inflated rubbish", kind)
		}
	}
}

func TestBareKeysInJSON(t *testing.T) {
	var b Broker
	if err := parseJSON([]byte(`{"brokerAddrs":{0:"[::1]:10911",1:"b:1"},"brokerName":"a"}`), &b); err != nil || b.Master() != "[::1]:10911" {
		t.Errorf("got %+v, %v", b, err)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(stored(magicShortTopic, 0, []byte("body"), []byte("a\x011\x02")))
	for _, kind := range []uint32{0, compressionLZ4, compressionZstd} {
		f.Add(stored(magicLongTopic, kind|primitive.FlagCompressed|primitive.FlagBornHostV6, []byte("x\x9c"), nil))
	}
	f.Fuzz(func(t *testing.T, page []byte) {
		m, rest, err := CutMessage(page)
		if err != nil {
			return
		}
		if len(rest) >= len(page) || m.StoreID() == "" {
			t.Fatal("it made no progress")
		}
		if body, _ := m.Body(1 << 10); len(body) > max(1<<10, len(page)) {
			t.Fatalf("a body of %d bytes", len(body))
		}
		for name, value := range m.Properties {
			if !bytes.Contains(page, []byte(name+"\x01"+value)) {
				t.Fatalf("it made up the property %q", name)
			}
		}
	})
}

func FuzzFrame(f *testing.F) {
	seed := frame{Code: 11, Opaque: 5, Flag: 1, Remark: "r", Fields: fields{"a": "b"}, body: []byte("body")}
	f.Add(append(seed.head(), seed.body...)[4:])
	f.Add(append([]byte{headerJSON, 0, 0, 32}, `{"code":1,"extFields":{"a":"b"}}body`...))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := parseFrame(data)
		if err != nil || data[0] == headerJSON {
			return
		}
		maps.DeleteFunc(first.Fields, func(_, value string) bool { return value == "" })
		second, err := readFrame(bytes.NewReader(append(first.head(), first.body...)))
		if err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
