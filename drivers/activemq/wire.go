package activemq

import (
	"bytes"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

const (
	// With any other content type the broker may decode the body.
	octetStream       = "application/octet-stream"
	headerContentType = "content-type"
	// The broker adds this property to the first message of a key that a consumer gets.
	propertyFirstOfGroup = "JMSXGroupFirstForConsumer"
)

var (
	durable     = &amqp.MessageHeader{Durable: true, Priority: 4}
	contentType = new(octetStream)

	wire = driver.Wire{Holds: func(name, value string) bool {
		reserved := name == "" || name == "scheduledJobId" || strings.HasPrefix(name, "JMS") || strings.HasPrefix(name, "AMQ_")
		return !reserved && survives(name) && survives(value)
	}}
)

// survives reports whether the broker returns text unchanged. It stores text in
// Java's modified UTF-8, which spells NUL and characters above U+FFFF differently.
func survives(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(c rune) bool { return c == 0 || c > 0xFFFF })
}

// encode gives each copy of a record a message ID of its own, so that neither
// the broker nor [consumer.receiveOldest] takes one for another. It leaves
// expiry to the engine, so that nothing ends up in ActiveMQ.DLQ.
func encode(r *driver.Record, to *string) *amqp.Message {
	// The time has a header as well, since a broker may be set to overwrite its own.
	p := &amqp.MessageProperties{MessageID: rand.Text(), To: to, ContentType: contentType, CreationTime: new(time.UnixMilli(r.Time))}
	var native driver.Fields
	if r.Key != "" && survives(r.Key) {
		p.GroupID, native = &r.Key, native|driver.FieldKey
	}
	if r.Subject != "" && survives(r.Subject) {
		p.Subject, native = &r.Subject, native|driver.FieldSubject
	}
	if r.CorrelationID != "" && survives(r.CorrelationID) {
		p.CorrelationID, native = r.CorrelationID, native|driver.FieldCorrelationID
	}
	if address, ok := qualify(r.ReplyTo); ok {
		p.ReplyTo = new(address)
		if address == r.ReplyTo {
			native |= driver.FieldReplyTo
		}
	}
	properties := make(map[string]any, len(r.Headers)+2)
	wire.Encode(r, native, func(name, value string) { properties[name] = value })
	return &amqp.Message{Header: durable, Properties: p, ApplicationProperties: properties, Data: [][]byte{r.Body}}
}

func decode(m *amqp.Message) *driver.Record {
	r := &driver.Record{Shard: driver.AnyShard, Body: body(m)}
	if p := m.Properties; p != nil {
		r.ID, r.CorrelationID = text(p.MessageID), text(p.CorrelationID)
		r.Key, r.Subject, r.ReplyTo = orEmpty(p.GroupID), orEmpty(p.Subject), orEmpty(p.ReplyTo)
		if p.CreationTime != nil {
			r.Time = p.CreationTime.UnixMilli()
		}
		if p.AbsoluteExpiryTime != nil {
			r.ExpiresAt = p.AbsoluteExpiryTime.UnixMilli()
		}
		_, overridden := m.ApplicationProperties[headerContentType]
		if kind := orEmpty(p.ContentType); kind != "" && kind != octetStream && !overridden {
			r.Absorb(headerContentType, kind)
		}
	}
	// Sorted, so that a redelivery reads the same even if properties contradict each other.
	for _, name := range slices.Sorted(maps.Keys(m.ApplicationProperties)) {
		if name != propertyFirstOfGroup {
			r.Absorb(name, text(m.ApplicationProperties[name]))
		}
	}
	if _, ok := m.Value.(undecodable); ok {
		r.Undecodable = true
	}
	return r
}

// body gives bytes and text as they are, and a JMS map or stream as JSON.
func body(m *amqp.Message) []byte {
	if raw, ok := m.Value.(undecodable); ok {
		return raw
	}
	switch {
	case len(m.Data) == 1:
		return m.Data[0]
	case m.Value != nil:
		return []byte(text(m.Value))
	case m.Sequence != nil:
		return []byte(text(slices.Concat(m.Sequence...)))
	}
	return bytes.Join(m.Data, nil)
}

func text(value any) string {
	if s, ok := value.(string); ok {
		return mendJavaText(s)
	}
	return queuekit.Text(value, nil)
}

// mendJavaText turns modified UTF-8, in which the broker passes on the
// properties of a JMS client, into UTF-8.
func mendJavaText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	const surrogateSize = 3
	surrogate := func(s string) rune {
		if len(s) < surrogateSize || s[0] != 0xED {
			return 0
		}
		return 0xD000 | rune(s[1]&0x3F)<<6 | rune(s[2]&0x3F)
	}
	var mended []byte
	for s = strings.ReplaceAll(s, "\xC0\x80", "\x00"); s != ""; {
		if c := utf16.DecodeRune(surrogate(s), surrogate(s[min(surrogateSize, len(s)):])); c != utf8.RuneError {
			mended, s = utf8.AppendRune(mended, c), s[2*surrogateSize:]
		} else {
			mended, s = append(mended, s[0]), s[1:]
		}
	}
	return string(mended)
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// messageID is empty if a plain AMQP client has set none.
func messageID(m *amqp.Message) string {
	if m.Properties == nil {
		return ""
	}
	return text(m.Properties.MessageID)
}
