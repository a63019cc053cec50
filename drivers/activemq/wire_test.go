package activemq

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"
	"testing"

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
		var m amqp.Message
		if err := errors.Join(err, m.UnmarshalBinary(raw)); err != nil {
			t.Fatal(err)
		}
		got := decode(&m)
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
