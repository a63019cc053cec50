package outbox

import (
	"reflect"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

// Stored rows depend on these bytes.
func TestEnvelopeFormat(t *testing.T) {
	m := &core.Message{Priority: core.High, Time: time.Unix(1, 2), DeliverAt: time.Unix(3, 0), ExpiresAt: time.Unix(-1, 0),
		Subject: "s", CorrelationID: "c", ReplyTo: "r", Headers: map[string]string{"n": "vv"}}
	const want = "\x02\x02\x04\x06\x00\x01\x00\x02s\x02c\x02r\x02\x02n\x04vv"
	if got := string(encodeEnvelope(m)); got != want {
		t.Errorf("encoded %q, want %q", got, want)
	}
	for size := range len(want) + 1 {
		var back core.Message
		err := decodeEnvelope([]byte(want[:size]), &back)
		if whole := size == len(want); whole != (err == nil) || whole && !reflect.DeepEqual(&back, m) {
			t.Errorf("%d bytes decode as %+v, %v", size, back, err)
		}
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add(encodeEnvelope(&core.Message{}))
	f.Add(encodeEnvelope(&core.Message{Subject: "a.b", Time: time.Unix(1e9, 5), Headers: map[string]string{"": "\xff", "x": ""}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second core.Message
		if decodeEnvelope(data, &first) != nil {
			return
		}
		if err := decodeEnvelope(encodeEnvelope(&first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
