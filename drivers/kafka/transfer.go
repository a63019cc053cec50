package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fetch and Produce go past sarama, on connections that it has logged in. It
// would decode or encode each record into objects of its own, which doubles what
// a message costs. Once a login has expired, the broker closes the connection,
// and the pool replaces it.

// largestFrame is also sarama's limit, and that of a stock broker.
const largestFrame = 100 << 20

// frame is the memory of a request, and then of its response.
type frame struct{ bytes []byte }

var frames = sync.Pool{New: func() any { return new(frame) }}

// transfer is [ask] for a request that carries records. Those in the response
// share the frame's memory.
func (p *pool) transfer(ctx context.Context, addr string, wait time.Duration, f *frame, request kmsg.Request, response kmsg.Response) error {
	return p.exchange(ctx, addr, wait+answerTimeout, func(c *conn) error {
		c.transfers++
		f.bytes = c.formatter.AppendRequest(f.bytes[:0], request, c.transfers)
		// Sarama leaves its deadlines behind.
		if err := c.socket.SetDeadline(time.Time{}); err != nil {
			return err
		}
		if _, err := c.socket.Write(f.bytes); err != nil {
			return err
		}
		if err := f.read(c.socket, c.transfers); err != nil {
			return err
		}
		response.SetVersion(request.GetVersion())
		return response.ReadFrom(f.bytes[headerSize:])
	})
}

// headerSize is that of a response's length and number.
const headerSize = 8

func (f *frame) read(from io.Reader, number int32) error {
	// Only one response is due, so a small one can be read with one system call.
	f.bytes = slices.Grow(f.bytes[:0], 4<<10)
	n, err := io.ReadAtLeast(from, f.bytes[:cap(f.bytes)], headerSize)
	if err != nil {
		return err
	}
	f.bytes = f.bytes[:n]
	size := 4 + int64(binary.BigEndian.Uint32(f.bytes))
	switch {
	case int32(binary.BigEndian.Uint32(f.bytes[4:])) != number || size < int64(n):
		return errors.New("the response is not that to the request")
	case size > largestFrame:
		return fmt.Errorf("a response of %d bytes is over the limit of %d", size, largestFrame)
	}
	f.bytes = slices.Grow(f.bytes, int(size)-n)[:size]
	_, err = io.ReadFull(from, f.bytes[n:])
	return err
}
