package watermill_test

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

func TestMessageArrivesAsItWasSent(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		sent := message.NewMessage("id\xff", []byte("\x00body"))
		sent.Metadata = message.Metadata{"correlation_id": "7", "empty": "", "\xfe": "\x00"}
		r.must(r.publisher(bridge.PublisherConfig{}).Publish("orders", sent))
		if got := <-msgs; !got.Equals(sent) || !maps.Equal(got.Metadata, sent.Metadata) {
			r.Errorf("got %+v", got)
		}
	})
}

func TestForwardingKeepsFieldsButNotExpiry(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		jobs := r.source(core.Queue("jobs"))
		want := core.Message{
			ID: "id", Key: "key", Subject: "eu.paid", CorrelationID: "correlation", ReplyTo: "back",
			Headers: map[string]string{"region": "eu"}, Body: []byte("body"), ExpiresAt: time.Now().Add(time.Hour),
		}
		r.publish(&want)

		pub := r.publisher(bridge.PublisherConfig{Destination: func(topic string) core.Destination { return core.Queue(topic) }})
		r.must(pub.Publish("jobs", <-msgs))
		got := r.receive(jobs)
		if want.ExpiresAt, want.Time, want.Attempt = (time.Time{}), got.Time, 1; !reflect.DeepEqual(*got, want) {
			r.Errorf("got %+v", got)
		}
	})
}

// watermill-kafka and watermill-amqp give all of Ferry's headers as metadata.
func TestForwardingWhatAnotherPubSubRead(t *testing.T) {
	run(t, func(r rig) {
		s := r.source(orders.Live())
		msg := message.NewMessage("new", nil)
		msg.Metadata = message.Metadata{"ferry-id": "old", "ferry-key": "key", "ferry-time": "5", "ferry-shard": "2", "ferry-priority": "high"}
		r.must(r.publisher(bridge.PublisherConfig{}).Publish("orders", msg))
		if got := r.receive(s); got.ID != "new" || got.Key != "key" || got.Time.UnixMilli() != 5 || len(got.Headers) > 0 {
			r.Errorf("got %+v", got)
		}
	})
}

func TestPublishTakesTheContextsValuesButNotItsEnd(t *testing.T) {
	run(t, func(r rig) {
		s := r.source(orders.Live())
		ctx, cancel := context.WithCancel(core.WithCorrelationID(r.Context(), "trace"))
		cancel()
		r.must(r.publisher(bridge.PublisherConfig{}).Publish("orders", message.NewMessageWithContext(ctx, "", nil)))
		if got := r.receive(s); got.CorrelationID != "trace" || got.ID == "" {
			r.Errorf("got %+v", got)
		}
	})
}

func TestWatermillsDelayIsKept(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		later, due := message.NewMessage("later", nil), time.Now().Add(time.Hour)
		delay.Message(later, delay.Until(due))
		r.must(r.publisher(bridge.PublisherConfig{}).Publish("orders", later, message.NewMessage("now", nil)))
		r.expect(msgs, "now").Ack()
		if r.expect(msgs, "later"); time.Now().Before(due) {
			r.Errorf("it came %v early", time.Until(due))
		}
	})
}

func TestBadMessageStopsItsWholeCall(t *testing.T) {
	run(t, func(r rig) {
		_, msgs := r.subscribe(billing)
		errNoKey := errors.New("no key")
		pub := r.publisher(bridge.PublisherConfig{Key: func(_ string, msg *message.Message) (string, error) {
			if msg.UUID == "keyless" {
				return "", errNoKey
			}
			return "key", nil
		}})
		for bad, want := range map[*message.Message]error{
			nil:               core.ErrInvalid,
			{UUID: "keyless"}: errNoKey,
			{Metadata: message.Metadata{delay.DelayedUntilKey: "soon"}}: core.ErrInvalid,
			{Metadata: message.Metadata{"ferry-mine": "x"}}:             core.ErrInvalid,
			{Payload: make([]byte, core.DefaultMaxBody+1)}:              core.ErrTooLarge,
		} {
			if err := pub.Publish("orders", message.NewMessage("good", nil), bad); !errors.Is(err, want) {
				r.Errorf("got %v, want %v", err, want)
			}
		}
		r.expectNothing(msgs)
	})
}
