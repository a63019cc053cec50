package rabbitmq

import (
	"encoding/json"
	"math/big"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

const (
	// headerShard routes a topic's keyed messages to each group's shard queue.
	headerShard = "ferry-shard"
	// directReplyTo, as a reply_to, makes the broker close the publisher's channel.
	directReplyTo = "amq.rabbitmq.reply-to"

	// The headers that stand for AMQP properties.
	headerContentType     = "content-type"
	headerContentEncoding = "content-encoding"
	headerType            = "amqp-type"
	headerAppID           = "amqp-app-id"
)

var wire = driver.Wire{IDHeader: driver.WatermillID, Holds: func(name, _ string) bool {
	return name != "" && len(name) <= maxShort && utf8.ValidString(name) && !actedOn(name) && !isBookkeeping(name)
}}

// actedOn reports whether the broker or one of its plugins reads or rewrites a header.
func actedOn(name string) bool {
	switch name {
	case "CC", "BCC", "x-death", "x-delay", "x-stream-filter-value", "x-received-from", "x-shovelled":
		return true
	}
	return strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}

// isBookkeeping reports whether the broker adds a header as it delivers.
func isBookkeeping(name string) bool {
	return name == "x-delivery-count" || name == "x-acquired-count" || name == "x-stream-offset"
}

// encode maps a record to a message. It empties headers and uses it for them.
// routed says that the subject travels as the routing key.
func encode(r *driver.Record, routed bool, headers amqp.Table) amqp.Publishing {
	clear(headers)
	p := amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: headers, Body: r.Body}
	var native driver.Fields
	if len(r.ID) <= maxShort {
		p.MessageId, native = r.ID, native|driver.FieldID
	}
	if len(r.CorrelationID) <= maxShort {
		p.CorrelationId, native = r.CorrelationID, native|driver.FieldCorrelationID
	}
	if len(r.ReplyTo) <= maxShort && r.ReplyTo != directReplyTo {
		p.ReplyTo, native = r.ReplyTo, native|driver.FieldReplyTo
	}
	if routed {
		native |= driver.FieldSubject
	}
	// The property has whole seconds only, so the header is sent too. Other
	// clients fail on a time that their language cannot hold.
	if t := time.UnixMilli(r.Time); r.Time > 0 && t.Year() < 9999 {
		p.Timestamp = t
	}
	wire.Encode(r, native, func(name, value string) {
		var property *string
		switch name {
		case headerContentType:
			property = &p.ContentType
		case headerContentEncoding:
			property = &p.ContentEncoding
		case headerType:
			property = &p.Type
		case headerAppID:
			property = &p.AppId
		}
		if property != nil && value != "" && len(value) <= maxShort && utf8.ValidString(value) {
			*property = value
		}
		// Some clients, such as Watermill, read no properties.
		headers[name] = value
	})
	return p
}

func decode(d *amqp.Delivery) *driver.Record {
	r := &driver.Record{ID: d.MessageId, CorrelationID: d.CorrelationId, ReplyTo: d.ReplyTo, Body: d.Body, Shard: driver.AnyShard}
	// On the default exchange the routing key is only the queue's name.
	if d.Exchange != amqp.DefaultExchange {
		r.Subject = d.RoutingKey
	}
	if !d.Timestamp.IsZero() {
		r.Time = d.Timestamp.UnixMilli()
	}
	r.Headers = make([]driver.Header, 0, len(d.Headers))
	for _, h := range [...]driver.Header{
		{Name: headerContentType, Value: d.ContentType}, {Name: headerContentEncoding, Value: d.ContentEncoding},
		{Name: headerType, Value: d.Type}, {Name: headerAppID, Value: d.AppId},
	} {
		if h.Value != "" && d.Headers[h.Name] == nil {
			r.Headers = append(r.Headers, h)
		}
	}
	for name, value := range d.Headers {
		if name != headerShard && !isBookkeeping(name) {
			wire.Absorb(r, name, queuekit.Text(value, plainDecimal))
		}
	}
	return r
}

func plainDecimal(value any) any {
	d, ok := value.(amqp.Decimal)
	if !ok {
		return value
	}
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(d.Scale)), nil)
	return json.Number(new(big.Rat).SetFrac(big.NewInt(int64(d.Value)), divisor).FloatString(int(d.Scale)))
}
