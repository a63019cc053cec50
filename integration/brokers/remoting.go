package brokers

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"
)

// The RocketMQ requests that setting up a broker takes. The client library has
// none of them, and the harness must not lean on the driver that it tests.
const (
	codeUpdateBrokerConfig = 25
	codeGetRoute           = 105
	codeCreateUser         = 3001
	codeCreateACL          = 3006
)

type remotingHeader struct {
	Code     int               `json:"code"`
	Language string            `json:"language"`
	Remark   string            `json:"remark,omitempty"`
	Fields   map[string]string `json:"extFields"`
}

// callRocketMQ makes one request as Admin, and reports whether it succeeded.
func callRocketMQ(ctx context.Context, addr string, code int, fields map[string]string, body string) error {
	reply, err := roundTrip(ctx, addr, remotingHeader{Code: code, Language: "GO", Fields: sign(fields, body)}, body)
	if err != nil {
		return fmt.Errorf("request %d: %w", code, err)
	}
	if reply.Code != 0 {
		return fmt.Errorf("request %d: code %d: %s", code, reply.Code, reply.Remark)
	}
	return nil
}

// sign returns fields with Admin's key and a signature of their values and the body.
func sign(fields map[string]string, body string) map[string]string {
	signed := map[string]string{"AccessKey": Admin.Name}
	maps.Copy(signed, fields)
	mac := hmac.New(sha1.New, []byte(Admin.Password))
	for _, name := range slices.Sorted(maps.Keys(signed)) {
		mac.Write([]byte(signed[name]))
	}
	mac.Write([]byte(body))
	signed["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return signed
}

// A frame is its length, the length of its JSON header, the header and the body.
func roundTrip(ctx context.Context, addr string, request remotingHeader, body string) (reply remotingHeader, err error) {
	header, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	frame = append(append(frame, header...), body...)

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return reply, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if _, err := conn.Write(frame); err != nil {
		return reply, err
	}
	var lengths [8]byte
	if _, err := io.ReadFull(conn, lengths[:]); err != nil {
		return reply, err
	}
	err = json.NewDecoder(io.LimitReader(conn, int64(binary.BigEndian.Uint32(lengths[4:])))).Decode(&reply)
	return reply, err
}
