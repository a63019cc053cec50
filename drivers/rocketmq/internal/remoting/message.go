package remoting

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	nameEnd, valueEnd = 1, 2

	magicShortTopic = 0xdaa320a7
	magicLongTopic  = 0xdaa320ab

	compressionMask = 7 << 8
	compressionLZ4  = 1 << 8
	compressionZstd = 2 << 8
)

// Message is a stored message. It shares memory with its page.
type Message struct {
	Offset int64
	// Born is by the sender's clock and Stored by the broker's, in Unix milliseconds.
	Born, Stored int64

	flags      uint64
	storeHost  []byte
	storePort  int32
	position   int64
	body       []byte
	properties []byte
}

// CutMessage parses the first message of a page.
func CutMessage(page []byte) (m Message, rest []byte, err error) {
	outer := reader{data: page}
	in := reader{data: outer.take(outer.uint(4) - 4)}
	magic := in.uint(4)
	in.take(12) // checksum, queue and user's flag
	m.Offset, m.position = int64(in.uint(8)), int64(in.uint(8))
	m.flags = in.uint(4)
	m.Born = int64(in.uint(8))
	in.take(m.addressSize(primitive.FlagBornHostV6) + 4)
	m.Stored = int64(in.uint(8))
	m.storeHost, m.storePort = in.take(m.addressSize(primitive.FlagStoreHostV6)), int32(in.uint(4))
	in.take(12) // redeliveries and transaction
	m.body = in.sized(4)
	if magic == magicLongTopic {
		in.sized(2)
	} else {
		in.sized(1)
	}
	m.properties = in.sized(2)
	if in.short || m.Offset < 0 || magic != magicShortTopic && magic != magicLongTopic {
		return Message{}, nil, fmt.Errorf("rocketmq: %w: a message cannot be parsed", errMalformed)
	}
	return m, outer.data, nil
}

func (m *Message) addressSize(v6Flag uint64) uint64 {
	if m.flags&v6Flag != 0 {
		return 16
	}
	return 4
}

// StoreID returns the ID that the message has by its place on the broker.
func (m *Message) StoreID() string {
	return primitive.CreateMessageId(m.storeHost, m.storePort, m.position)
}

// Properties yields each property's name and value.
func (m *Message) Properties(yield func(name, value string) bool) {
	for pair := range strings.SplitSeq(string(m.properties), string(rune(valueEnd))) {
		if name, value, ok := strings.Cut(pair, string(rune(nameEnd))); ok && !yield(name, value) {
			return
		}
	}
}

// Body returns the body, inflated if its sender compressed it. If that fails or
// gives more than limit bytes, it returns the stored bytes and false.
func (m *Message) Body(limit int) (body []byte, ok bool) {
	if m.flags&primitive.FlagCompressed == 0 {
		return m.body, true
	}
	var inflater io.Reader
	var err error
	switch stored := bytes.NewReader(m.body); m.flags & compressionMask {
	case compressionLZ4:
		inflater = lz4.NewReader(stored)
	case compressionZstd:
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)); err == nil {
			defer decoder.Close()
		}
		inflater = decoder
	default:
		inflater, err = zlib.NewReader(stored)
	}
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
	}
	if err != nil || len(body) > limit {
		return m.body, false
	}
	return body, true
}
