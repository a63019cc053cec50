package activemq

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"net"
	"slices"
	"sync/atomic"
)

// socket mends go-amqp's drain request on its way out.
//
// A drain means "send what you have, up to my credit, and then say so". It is
// the only way to learn over AMQP that ActiveMQ has nothing more for a link.
// go-amqp always sends it with no credit, which ActiveMQ never answers.
type socket struct {
	net.Conn
	// drainCredit goes into the next drain request.
	drainCredit atomic.Uint32
}

// The bytes of a flow frame, as go-amqp encodes one. It writes each frame in one call.
const (
	frameHeaderSize = 8
	typeUint        = 0x70
)

var (
	flowStart = []byte{0x00, 0x53, 0x13, 0xd0} // the descriptor, and a list with a 32-bit size
	drainEnd  = []byte{0x43, 0x40, 0x41}       // link-credit 0, available null, drain true
)

func (s *socket) Write(frame []byte) (int, error) {
	if !isDrain(frame) {
		return s.Conn.Write(frame)
	}
	// ActiveMQ holds its answer back until the next flow frame if it happens to
	// dispatch a message at the same moment. Otherwise a second one does nothing.
	if _, err := s.Conn.Write(bytes.Repeat(withCredit(frame, s.drainCredit.Load()), 2)); err != nil {
		return 0, err
	}
	return len(frame), nil
}

func isDrain(frame []byte) bool {
	const fieldCountAt, fieldsOfDrain = frameHeaderSize + 8, 9
	return len(frame) > fieldCountAt+4 && bytes.HasPrefix(frame[frameHeaderSize:], flowStart) &&
		binary.BigEndian.Uint32(frame[fieldCountAt:]) == fieldsOfDrain && bytes.HasSuffix(frame, drainEnd)
}

func withCredit(drain []byte, credit uint32) []byte {
	const listSizeAt = frameHeaderSize + 4
	field := binary.BigEndian.AppendUint32([]byte{typeUint}, credit)
	frame := slices.Concat(drain[:len(drain)-len(drainEnd)], field, drainEnd[1:])
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	binary.BigEndian.PutUint32(frame[listSizeAt:], uint32(len(frame)-listSizeAt-4))
	return frame
}

// drop closes the socket at once, without the farewell of TLS, which may block.
func (s *socket) drop() {
	raw := s.Conn
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn()
	}
	_ = raw.Close()
}
