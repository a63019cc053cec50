package activemq

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

func FuzzRecordSurvivesTheWire(f *testing.F) {
	f.Add("id", "region", "eu", []byte("body"), int64(1_700_000_000_000))
	f.Add("queue://a", "JMSType", "\xff", []byte{}, int64(-1))
	f.Add("😀\x00", "", "", []byte{0}, int64(1<<62))
	f.Add("a,b", "content-type", "text/plain", []byte(nil), int64(0))
	f.Fuzz(func(t *testing.T, field, name, value string, body []byte, at int64) {
		sent := &driver.Record{
			ID: "id" + field, Key: field, Subject: field, CorrelationID: field, ReplyTo: field, Body: body,
			Headers: []driver.Header{{Name: "h" + name, Value: value}, {Name: "JMS" + name, Value: value}},
			Time:    at, ExpiresAt: at, Due: at, Attempts: 3, High: true, Shard: driver.AnyShard,
		}
		raw, err := encode(sent, new("queue://q")).MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		got := recordOf(raw)
		if !bytes.Equal(got.Body, body) {
			t.Errorf("got body %q, want %q", got.Body, body)
		}
		got.Body = body
		slices.SortFunc(got.Headers, func(a, b driver.Header) int { return cmp.Compare(b.Name, a.Name) })
		if !reflect.DeepEqual(got, sent) {
			t.Errorf("got %+v, want %+v", got, sent)
		}
	})
}

func FuzzMendJavaText(f *testing.F) {
	f.Add("naïve 😀\x00")
	f.Add("\xed\xa0\xbd\xed")
	f.Fuzz(func(t *testing.T, s string) {
		if mended := mendJavaText(s); len(mended) > len(s) {
			t.Errorf("%q grew to %q", s, mended)
		}
		var java []byte
		for _, unit := range utf16.Encode([]rune(s)) {
			switch {
			case unit == 0:
				java = append(java, 0xC0, 0x80)
			case utf16.IsSurrogate(rune(unit)):
				java = append(java, 0xED, 0x80|byte(unit>>6&0x3F), 0x80|byte(unit&0x3F))
			default:
				java = utf8.AppendRune(java, rune(unit))
			}
		}
		if got, want := mendJavaText(string(java)), string([]rune(s)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestOnlyAcceptedIsSuccess(t *testing.T) {
	if err := outcome(&amqp.StateAccepted{}); err != nil {
		t.Error(err)
	}
	full := &amqp.StateRejected{Error: &amqp.Error{Condition: amqp.ErrCondResourceLimitExceeded}}
	for _, state := range []amqp.DeliveryState{nil, &amqp.StateReleased{}, &amqp.StateModified{}, &amqp.StateRejected{}, full} {
		if err := outcome(state); err == nil || errors.Is(err, driver.ErrRefused) {
			t.Errorf("%v: got %v, want a passing error", state, err)
		}
	}
	if err := outcome(&amqp.StateRejected{Error: &amqp.Error{Condition: amqp.ErrCondUnauthorizedAccess}}); !errors.Is(err, driver.ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
}
