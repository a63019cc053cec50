package wire

import (
	"reflect"
	"testing"

	"github.com/ferry/ferry/core/driver"
)

func FuzzDecodeRecords(f *testing.F) {
	const limit = 4096
	f.Add(EncodeRecords([]*driver.Record{{}, {ID: "\xff", Headers: []driver.Header{{Name: "a"}}, Body: []byte{0}, Time: -1, High: true}}))
	f.Add(EncodeRecords([]*driver.Record{{Headers: make([]driver.Header, limit/8)}}))
	f.Add([]byte("\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, size, err := DecodeRecords(data, limit)
		if err != nil {
			return
		}
		again, _, err := DecodeRecords(EncodeRecords(records), size)
		if size > limit || err != nil || !reflect.DeepEqual(again, records) {
			t.Errorf("%d bytes came back as %v, with error %v", size, again, err)
		}
	})
}
