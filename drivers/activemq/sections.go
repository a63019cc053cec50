package activemq

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/Azure/go-amqp"
)

// The descriptors of a message's sections.
const (
	sectionHeader = 0x70 + iota
	sectionDeliveryAnnotations
	sectionAnnotations
	sectionProperties
	sectionApplicationProperties
	sectionData
	sectionSequence
	sectionValue
	sectionFooter
)

var sectionsByName = map[string]uint64{
	"amqp:header:list":                sectionHeader,
	"amqp:delivery-annotations:map":   sectionDeliveryAnnotations,
	"amqp:message-annotations:map":    sectionAnnotations,
	"amqp:properties:list":            sectionProperties,
	"amqp:application-properties:map": sectionApplicationProperties,
	"amqp:data:binary":                sectionData,
	"amqp:amqp-sequence:list":         sectionSequence,
	"amqp:amqp-value:*":               sectionValue,
	"amqp:footer:map":                 sectionFooter,
}

// undecodable is the Value of a message that could not be read: all its bytes.
type undecodable []byte

// receive is the only way to read a link, since its messages come in envelopes.
func receive(ctx context.Context, receiver *amqp.Receiver) (*amqp.Message, error) {
	m, err := receiver.Receive(ctx, nil)
	if err == nil {
		unwrap(m)
	}
	return m, err
}

// unwrap replaces the data sections of an [enveloper] with the message they
// hold. One that is [undecodable] keeps the properties that came before the fault.
func unwrap(m *amqp.Message) {
	raw := m.GetData()
	if len(m.Data) > 1 {
		raw = bytes.Join(m.Data, nil)
	}
	clear(m.Data)
	m.Data = m.Data[:0]
	d := newValueDecoder(raw)
	for len(d.in) > 0 {
		readSection(&d, m)
	}
	if d.failed {
		m.Data, m.Sequence, m.Value = nil, nil, undecodable(slices.Clip(raw))
	}
}

func readSection(d *valueDecoder, m *amqp.Message) {
	if d.uint(1) != typeDescribed {
		d.fail()
	}
	descriptor := d.value(0)
	section, _ := descriptor.(uint64)
	if name, ok := descriptor.(string); ok {
		section = sectionsByName[name]
	}
	switch section {
	case sectionHeader, sectionDeliveryAnnotations, sectionAnnotations, sectionFooter:
		d.content(byte(d.uint(1))) // The driver has no use for these.
	case sectionProperties:
		m.Properties = propertiesOf(expect[[]any](d))
	case sectionApplicationProperties:
		m.ApplicationProperties = expect[map[string]any](d)
	case sectionData:
		m.Data = append(m.Data, expect[[]byte](d))
	case sectionSequence:
		m.Sequence = append(m.Sequence, expect[[]any](d))
	case sectionValue:
		m.Value = d.value(maxDepth)
	default:
		d.fail()
	}
}

// expect reads a value that must be a T or null.
func expect[T any](d *valueDecoder) (none T) {
	value := d.value(maxDepth)
	typed, ok := value.(T)
	if d.failed || !ok && value != nil {
		d.fail()
		return none
	}
	return typed
}

// propertiesOf takes the fields that the driver uses.
func propertiesOf(list []any) *amqp.MessageProperties {
	var f [11]any
	copy(f[:], list)
	return &amqp.MessageProperties{
		MessageID: f[0], To: optional[string](f[2]), Subject: optional[string](f[3]), ReplyTo: optional[string](f[4]),
		CorrelationID: f[5], ContentType: optional[string](f[6]),
		AbsoluteExpiryTime: optional[time.Time](f[8]), CreationTime: optional[time.Time](f[9]), GroupID: optional[string](f[10]),
	}
}

func optional[T any](value any) *T {
	if typed, ok := value.(T); ok {
		return new(typed)
	}
	return nil
}
