package remoting

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"
)

const (
	requestSend      = 310
	requestSendBatch = 320

	// MaxProperties is the most that a message's properties may take, in bytes.
	// It leaves room for those that the broker adds.
	MaxProperties = 32767 - 512
	// BatchOverhead is what a batch adds to a message's properties and body.
	BatchOverhead = 22
)

// AppendProperty adds a property. Both parts must be UTF-8, not empty, and free
// of the bytes 1 and 2.
func AppendProperty(properties []byte, name, value string) []byte {
	properties = append(append(properties, name...), nameEnd)
	return append(append(properties, value...), valueEnd)
}

// AppendMessage adds a message to a batch. Unlike a lone message's, its body may be empty.
func AppendMessage(batch, properties, body []byte) []byte {
	be := binary.BigEndian
	batch = be.AppendUint32(batch, uint32(BatchOverhead+len(body)+len(properties)))
	batch = append(batch, make([]byte, 12)...) // magic, checksum and flag
	batch = append(be.AppendUint32(batch, uint32(len(body))), body...)
	return append(be.AppendUint16(batch, uint16(len(properties))), properties...)
}

// Receipt is a send in flight.
type Receipt struct{ call *call }

// Wait returns the offset of the first message. It succeeds only on SEND_OK.
func (r Receipt) Wait(ctx context.Context) (int64, error) {
	response, err := r.call.wait(ctx)
	if err != nil {
		return 0, err
	}
	return response.number("queueOffset")
}

// Send starts to store one message. The broker may reorder sends that overlap.
// The connection keeps the body, which must not change.
func (c *Conn) Send(q Queue, properties, body []byte) Receipt {
	args := sendFields(q)
	args["i"] = string(properties)
	return Receipt{c.start(requestSend, args, body, 0)}
}

// SendBatch is like [Conn.Send] for the messages of [AppendMessage], which are
// stored together and in order. The broker ignores their timers.
func (c *Conn) SendBatch(q Queue, batch []byte) Receipt {
	args := sendFields(q)
	args["m"] = "true"
	return Receipt{c.start(requestSendBatch, args, batch, 0)}
}

func sendFields(q Queue) fields {
	return fields{
		"a": "ferry", // producer group
		"b": q.Topic,
		// The template for creating an absent topic. Being absent too, it creates none.
		"c": q.Topic, "d": "1",
		"e": strconv.Itoa(q.QueueId),
		"f": "0", "h": "0", // flags
		"g": strconv.FormatInt(time.Now().UnixMilli(), 10),
	}
}
