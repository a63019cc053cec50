package activemq

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

// valueTexts maps encoded values to their text, or to noText.
var valueTexts = map[string]string{
	"73 000000e9":                          "é",
	"74 318004d2":                          "12.34",
	"74 31000005":                          "0.005",
	"74 77f8967f":                          "9999999e90",
	"74 00000001":                          "1e-101",
	"74 6cbfffff":                          "0",
	"74 f8000000":                          "-Inf",
	"74 7c000000":                          "NaN",
	"84 b1a000000000000f":                  "-1.5",
	"84 77fb86f26fc0ffff":                  "9999999999999999e369",
	"94 3041ed09bead87c0 378d8e63ffffffff": strings.Repeat("9", 34),
	"e0 02 03 40":                          "[null,null,null]",
	"e0 01 00":                             "[]",
	"e0 06 01 e0 03 01 54 f9":              "[[-7]]",
	"e0 08 02 00 a3 01 78 54 01 02":        "[1,2]",
	"00 53 77 00 53 24 45":                 "[]",
	"c1 05 02 a0 01 6b 41":                 `{"k":true}`,
	"c1 06 02 c0 02 01 43 41":              `{"[0]":true}`,

	"73 0000":                          noText,
	"57 00":                            noText,
	"c1 02 01 41":                      noText,
	"c0 03 01 41 41":                   noText,
	"c1 08 04 a1 01 31 41 54 01 42":    noText,
	"c1 09 02 c0 05 01 c0 02 01 43 41": noText,
	"f0 00000005 ffffffff 40":          noText,
	strings.Repeat("00", 1000):         noText,
}

const noText = "undecodable"

func fromHex(tb testing.TB, s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

// recordOf decodes a message that came in these pieces.
func recordOf(pieces ...[]byte) *driver.Record {
	m := &amqp.Message{Data: pieces}
	unwrap(m)
	return decode(m)
}

func TestValuesBecomeTextOrArriveWhole(t *testing.T) {
	for encoded, want := range valueTexts {
		raw := fromHex(t, "005373 c0 05 01 a1 02 6964 005377"+encoded)
		if want == noText {
			want = string(raw)
		}
		got := recordOf(raw)
		if string(got.Body) != want || got.ID != "id" || got.Undecodable != (want == string(raw)) {
			t.Errorf("%s: got %+v with the body %q, want %q", encoded, got, got.Body, want)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	for encoded := range valueTexts {
		f.Add(fromHex(f, "005377"+encoded), uint(4))
		f.Add(fromHex(f, "005370 45 005373 c0 02 01 44 005374 c1 04 02 a1 00 41 005376"+encoded), uint(9))
	}
	f.Fuzz(func(t *testing.T, raw []byte, cut uint) {
		cut %= uint(len(raw) + 1)
		whole, pieced := recordOf(raw), recordOf(raw[:cut], raw[cut:])
		if whole.Undecodable && !bytes.Equal(whole.Body, raw) {
			t.Errorf("an undecodable message came as %x", whole.Body)
		}
		if len(raw) > 0 && !reflect.DeepEqual(whole, pieced) {
			t.Errorf("got %+v in one frame and %+v in two", whole, pieced)
		}
	})
}

func FuzzUnwrapAgreesWithGoAMQP(f *testing.F) {
	f.Add("text", int64(-3), 0.1)
	f.Add(strings.Repeat("é", 200), int64(1<<40+1<<31+1<<15), -1e30)
	f.Fuzz(func(t *testing.T, s string, n int64, x float64) {
		s = strings.ToValidUTF8(s, "?")
		at := time.UnixMilli(n >> 16)
		values := []any{
			nil, n > 0, int8(n), int16(n), int32(n), n, uint8(n), uint16(n), uint32(n), uint64(n), float32(x), x,
			s, []byte(s), amqp.Symbol(s), at, amqp.UUID{3: byte(n)}, []any{}, map[string]any{s: n}, map[any]any{n: s},
			[]int32{int32(n), 1}, []int64{n}, []string{s, ""}, []bool{true, false}, []float64{x}, []time.Time{at},
		}
		for _, value := range append(values, values) {
			sent := &amqp.Message{
				Header: durable, Annotations: amqp.Annotations{"x": value}, ApplicationProperties: map[string]any{"p": value},
				Properties: &amqp.MessageProperties{
					MessageID: uint64(n), Subject: new(s + "s"), ReplyTo: new(s + "r"), CorrelationID: s, ContentType: new("c"),
					AbsoluteExpiryTime: new(at.Add(time.Hour)), CreationTime: &at, GroupID: new(s + "g"),
				},
				Sequence: [][]any{{value}, {n}},
			}
			raw, err := sent.MarshalBinary()
			if err != nil {
				t.Fatal(err)
			}
			var theirs amqp.Message
			if err := theirs.UnmarshalBinary(raw); err != nil {
				t.Fatal(err)
			}
			if got, want := recordOf(raw), decode(&theirs); !reflect.DeepEqual(got, want) {
				t.Errorf("%T: got %+v, want %+v", value, got, want)
			}
		}
	})
}

func frameOf(parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(frameHeaderSize+len(body))), []byte{2, 0, 0, 0}, body)
}

func FuzzEnveloper(f *testing.F) {
	f.Add([]byte("p"))
	f.Add(frameOf(fromHex(f, "005314 d0 00000005 00000001 43 ff")))
	f.Add(bytes.Repeat([]byte("AMQP"), readSize/3))
	f.Fuzz(func(t *testing.T, payload []byte) {
		convert := func(in []byte) []byte {
			whole, _ := io.ReadAll(&enveloper{from: iotest.DataErrReader(bytes.NewReader(in))})
			slow, _ := io.ReadAll(&enveloper{from: iotest.OneByteReader(bytes.NewReader(in))})
			if !bytes.Equal(whole, slow) {
				t.Fatalf("got %x at once and %x byte by byte", whole, slow)
			}
			return whole
		}
		convert(payload)

		var wrapped []byte
		if len(payload) > 0 {
			wrapped = append(binary.BigEndian.AppendUint32(fromHex(t, "005375b0"), uint32(len(payload))), payload...)
		}
		stream := func(transferred []byte) []byte {
			return slices.Concat([]byte("AMQP\x00\x01\x00\x00"), frameOf(fromHex(t, "005314 c0 02 01 43"), transferred), emptyFrame,
				frameOf(fromHex(t, "005313 c0 02 01 43"), payload), frameOf(fromHex(t, "005314 d0 00000005 00000001 43"), transferred))
		}
		if got, want := convert(stream(payload)), stream(wrapped); !bytes.Equal(got, want) {
			t.Errorf("got %x, want %x", got, want)
		}
	})
}
