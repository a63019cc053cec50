package remoting

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
)

const (
	// MaxBody is the largest request body. A server hangs up on a frame over 16 MiB.
	MaxBody = 16<<20 - 64<<10

	// maxFrame bounds a response. Text, such as an HTTP reply, reads as more.
	maxFrame = 256 << 20

	headerJSON, headerBinary = 0, 1
	flagResponse             = 1
	languageGo               = 9
	// protocolVersion is the ordinal of release 5.3.3.
	protocolVersion = 479
)

var errMalformed = errors.New("malformed data from the server")

// fields are the named arguments of a request or the results of a response.
type fields map[string]string

// frame is one request or response. The tags are those of a JSON header.
type frame struct {
	Code   int    `json:"code"`
	Opaque int32  `json:"opaque"`
	Flag   int32  `json:"flag"`
	Remark string `json:"remark"`
	Fields fields `json:"extFields"`
	body   []byte
}

func (f *frame) number(name string) (int64, error) {
	n, err := strconv.ParseInt(f.Fields[name], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: no number in %s", errMalformed, name)
	}
	return n, nil
}

// Keys are the credentials of RocketMQ's access control. The zero value signs nothing.
type Keys struct{ Access, Secret string }

func (k Keys) sign(f *frame) {
	if k.Access == "" {
		return
	}
	if f.Fields == nil {
		f.Fields = fields{}
	}
	f.Fields["AccessKey"] = k.Access
	mac := hmac.New(sha1.New, []byte(k.Secret))
	for _, name := range slices.Sorted(maps.Keys(f.Fields)) {
		mac.Write([]byte(f.Fields[name]))
	}
	mac.Write(f.body)
	f.Fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// head returns all of the frame that comes before its body.
func (f *frame) head() []byte {
	be := binary.BigEndian
	b := make([]byte, 8, 512)
	b = append(be.AppendUint16(b, uint16(f.Code)), languageGo)
	b = be.AppendUint16(b, protocolVersion)
	b = be.AppendUint32(b, uint32(f.Opaque))
	b = be.AppendUint32(b, uint32(f.Flag))
	b = append(be.AppendUint32(b, uint32(len(f.Remark))), f.Remark...)
	b = be.AppendUint32(b, 0)
	start := len(b)
	for name, value := range f.Fields {
		// The server reads an empty value as null, and signs it as "null".
		if value != "" {
			b = append(be.AppendUint16(b, uint16(len(name))), name...)
			b = append(be.AppendUint32(b, uint32(len(value))), value...)
		}
	}
	be.PutUint32(b[start-4:], uint32(len(b)-start))
	be.PutUint32(b, uint32(len(b)-4+len(f.body)))
	be.PutUint32(b[4:], headerBinary<<24|uint32(len(b)-8))
	return b
}

func readFrame(r io.Reader) (*frame, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrame {
		return nil, fmt.Errorf("%w: it does not speak RocketMQ's protocol, or it wants TLS", errMalformed)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	return parseFrame(data)
}

func parseFrame(data []byte) (*frame, error) {
	in := reader{data: data}
	kind := in.uint(1)
	header := in.sized(3)
	if in.short {
		return nil, errMalformed
	}
	f := &frame{body: in.data}
	switch {
	case kind == headerJSON && json.Unmarshal(header, f) == nil:
	case kind == headerBinary && f.parseHeader(header):
	default:
		return nil, errMalformed
	}
	return f, nil
}

func (f *frame) parseHeader(header []byte) bool {
	in := reader{data: header}
	f.Code = int(int16(in.uint(2)))
	in.take(3) // language and version
	f.Opaque, f.Flag = int32(in.uint(4)), int32(in.uint(4))
	f.Remark = string(in.sized(4))
	pairs := reader{data: in.sized(4)}
	f.Fields = fields{}
	for len(pairs.data) > 0 {
		name := string(pairs.sized(2))
		f.Fields[name] = string(pairs.sized(4))
	}
	return !in.short && !pairs.short
}

// reader takes big-endian values from a slice. Past the end it gives zeros and sets short.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.data, r.short = nil, true
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}

func (r *reader) uint(width uint64) (n uint64) {
	for _, b := range r.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

// sized takes a length of the given width, and then that many bytes.
func (r *reader) sized(width uint64) []byte { return r.take(r.uint(width)) }
