package outbox

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/ferry/ferry/core"
)

var errDamaged = errors.New("outbox: the row's envelope is damaged")

// encodeEnvelope packs the fields that have no column of their own, as varints
// and strings that follow their length: the priority; Time, DeliverAt and
// ExpiresAt in Unix seconds and nanoseconds; the subject, correlation ID and reply
// address; the number of headers, and each name and value.
func encodeEnvelope(m *core.Message) []byte {
	data := binary.AppendVarint(make([]byte, 0, 256), int64(m.Priority))
	for _, t := range []time.Time{m.Time, m.DeliverAt, m.ExpiresAt} {
		data = binary.AppendVarint(binary.AppendVarint(data, t.Unix()), int64(t.Nanosecond()))
	}
	data = appendText(appendText(appendText(data, m.Subject), m.CorrelationID), m.ReplyTo)
	data = binary.AppendVarint(data, int64(len(m.Headers)))
	for name, value := range m.Headers {
		data = appendText(appendText(data, name), value)
	}
	return data
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

func decodeEnvelope(data []byte, m *core.Message) error {
	d := decoder{rest: data}
	m.Priority = core.Priority(d.number())
	m.Time, m.DeliverAt, m.ExpiresAt = d.time(), d.time(), d.time()
	m.Subject, m.CorrelationID, m.ReplyTo = d.text(), d.text(), d.text()
	m.Headers = map[string]string{}
	for range d.length() {
		name := d.text()
		m.Headers[name] = d.text()
	}
	if d.damaged || len(d.rest) > 0 {
		return errDamaged
	}
	return nil
}

type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.damaged = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) length() int64 {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		d.damaged = true
		return 0
	}
	return n
}

func (d *decoder) text() string {
	n := d.length()
	text := string(d.rest[:n])
	d.rest = d.rest[n:]
	return text
}

func (d *decoder) time() time.Time {
	if t := time.Unix(d.number(), d.number()); !t.IsZero() {
		return t
	}
	return time.Time{}
}
