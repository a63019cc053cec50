package activemq

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A drain request means "send what you have, up to my credit, and then say so".
// It is the only way to learn over AMQP that ActiveMQ has nothing more for a
// link. go-amqp always sends it with no credit, which ActiveMQ never answers,
// so the socket puts credit in on the way out.

// The bytes of a flow frame, as go-amqp encodes one.
const (
	frameHeaderSize = 8
	typeUint        = 0x70
)

var (
	flowStart = []byte{0x00, 0x53, 0x13, 0xd0} // the descriptor, and a list with a 32-bit size
	drainEnd  = []byte{0x43, 0x40, 0x41}       // link-credit 0, available null, drain true
)

func isDrain(frame []byte) bool {
	const fieldCountAt, fieldsOfDrain = frameHeaderSize + 8, 9
	return len(frame) > fieldCountAt+4 && bytes.HasPrefix(frame[frameHeaderSize:], flowStart) &&
		binary.BigEndian.Uint32(frame[fieldCountAt:]) == fieldsOfDrain && bytes.HasSuffix(frame, drainEnd)
}

// mendDrain returns the request twice. ActiveMQ holds its answer back until the
// next flow frame if it happens to dispatch a message at the same moment, and
// otherwise the second one does nothing.
func mendDrain(drain []byte, credit uint32) []byte {
	const listSizeAt = frameHeaderSize + 4
	field := binary.BigEndian.AppendUint32([]byte{typeUint}, credit)
	frame := slices.Concat(drain[:len(drain)-len(drainEnd)], field, drainEnd[1:])
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	binary.BigEndian.PutUint32(frame[listSizeAt:], uint32(len(frame)-listSizeAt-4))
	return bytes.Repeat(frame, 2)
}
