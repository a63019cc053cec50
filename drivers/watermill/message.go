package watermill

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// The metadata that stands for the fields which a Watermill message lacks. These
// are the names of Ferry's headers on a broker, too.
const (
	MetadataKey           = "ferry-key"
	MetadataSubject       = "ferry-subject"
	MetadataCorrelationID = "ferry-correlation-id"
	MetadataReplyTo       = "ferry-reply-to"
)

const (
	metadataTime = "ferry-time"
	// metadataShard routed the message on RabbitMQ, and means nothing afterwards.
	metadataShard = "ferry-shard"
)

var errNilMessage = fmt.Errorf("%w: the message is nil", core.ErrInvalid)

// toWatermill returns a message that shares its body with m. It leaves out the
// times and the priority, which a handler must not pass on by forwarding it.
func toWatermill(ctx context.Context, m *core.Message) *message.Message {
	msg := message.NewMessageWithContext(ctx, m.ID, m.Body)
	maps.Copy(msg.Metadata, m.Headers)
	for _, field := range [...]driver.Header{
		{Name: MetadataKey, Value: m.Key}, {Name: MetadataSubject, Value: m.Subject},
		{Name: MetadataCorrelationID, Value: m.CorrelationID}, {Name: MetadataReplyTo, Value: m.ReplyTo},
	} {
		if field.Value != "" {
			msg.Metadata[field.Name] = field.Value
		}
	}
	return msg
}

// fromWatermill returns a message that shares its body with msg. It reads the
// metadata as a driver reads headers, since a message that Ferry wrote and
// Watermill read has all of Ferry's own among it.
func fromWatermill(msg *message.Message) *core.Message {
	var r driver.Record
	for name, value := range msg.Metadata {
		if name != metadataShard {
			r.Absorb(name, value)
		}
	}
	m := &core.Message{
		ID: msg.UUID, Body: msg.Payload, Headers: make(map[string]string, len(r.Headers)),
		Key: r.Key, Subject: r.Subject, CorrelationID: r.CorrelationID, ReplyTo: r.ReplyTo,
	}
	for _, h := range r.Headers {
		m.Headers[h.Name] = h.Value
	}
	if r.Time != 0 {
		m.Time = time.UnixMilli(r.Time)
	}
	return m
}
