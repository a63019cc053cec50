package activemq

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
)

// go-amqp closes a link on a message that it cannot decode, so that message
// would come first again for ever, and it panics on some map keys. So it never
// decodes one: the payload of each transfer frame reaches it inside a data
// section, and [unwrap] puts the message together from those.

const readSize = 32 << 10

var (
	protocolName  = []byte("AMQP")
	transferStart = []byte{2, 0} // no extended header, and not SASL
	transferCode  = []byte{typeDescribed, typeSmallUlong, 0x14}
	dataStart     = []byte{typeDescribed, typeSmallUlong, sectionData, typeBinary32}
)

// enveloper reads a connection's bytes, with each payload in a data section. It
// holds back no more than the start of a frame.
type enveloper struct {
	from io.Reader
	err  error

	in   []byte // read, but too little to tell where the payload starts
	rest int64  // bytes of this frame that pass as they are
	out  bytes.Buffer
}

func (e *enveloper) Read(p []byte) (int, error) {
	for e.out.Len() == 0 {
		if e.err != nil {
			return 0, e.err
		}
		var n int
		in := slices.Grow(e.in, readSize)
		n, e.err = e.from.Read(in[len(in):cap(in)])
		e.in = append(in[:0], e.convert(in[:len(in)+n])...)
	}
	return e.out.Read(p)
}

// convert moves what it can to out, and returns the remainder.
func (e *enveloper) convert(in []byte) []byte {
	for len(in) > 0 {
		if e.rest > 0 {
			n := min(e.rest, int64(len(in)))
			e.out.Write(in[:n])
			in, e.rest = in[n:], e.rest-n
			continue
		}
		size, payloadAt, ok := measureFrame(in)
		if !ok {
			break
		}
		if e.rest = size; payloadAt < size {
			e.rest -= payloadAt
			head := binary.BigEndian.AppendUint32(e.out.AvailableBuffer(), uint32(size)+uint32(len(dataStart))+4)
			head = append(append(head, in[4:payloadAt]...), dataStart...)
			e.out.Write(binary.BigEndian.AppendUint32(head, uint32(e.rest)))
			in = in[payloadAt:]
		}
	}
	return in
}

// measureFrame gives the size of the frame that starts in, and where its payload
// starts, which is at its end if it has none. It reports false if it needs more
// bytes. What is no frame is left for go-amqp to refuse.
func measureFrame(in []byte) (size, payloadAt int64, ok bool) {
	const listAt, smallestTransfer = frameHeaderSize + 3, 16
	if len(in) < frameHeaderSize {
		return 0, 0, false
	}
	if bytes.HasPrefix(in, protocolName) {
		return frameHeaderSize, frameHeaderSize, true
	}
	size = max(int64(binary.BigEndian.Uint32(in)), frameHeaderSize)
	if size < smallestTransfer || !bytes.HasPrefix(in[4:], transferStart) {
		return size, size, true
	}
	if len(in) < smallestTransfer {
		return 0, 0, false
	}
	payloadAt = size
	if bytes.HasPrefix(in[frameHeaderSize:], transferCode) {
		switch in[listAt] {
		case typeList8:
			payloadAt = listAt + 2 + int64(in[listAt+1])
		case typeList32:
			payloadAt = listAt + 5 + int64(binary.BigEndian.Uint32(in[listAt+1:]))
		}
	}
	return size, payloadAt, payloadAt >= size || payloadAt <= int64(len(in))
}
