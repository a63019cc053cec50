package wire

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

const (
	// MinTimeout is the shortest session timeout.
	MinTimeout = time.Second
	// MaxTimeout is the longest.
	MaxTimeout = time.Minute
	// Window is HTTP/2's, for the stream and the connection. A fixed one needs no probing pings.
	Window = 4 << 20
	// BufferSize is what gRPC reads or writes with one system call.
	BufferSize = 128 << 10

	beats = 5
	// trickle is more than HTTP/2's own chatter moves in one beat.
	trickle = 1 << 10
)

// Socket counts its traffic, so that a large message on a slow network is not
// taken for silence.
type Socket struct {
	net.Conn
	read, written atomic.Uint64
}

func (s *Socket) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	s.read.Add(uint64(n))
	return n, err
}

func (s *Socket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	s.written.Add(uint64(n))
	return n, err
}

// Link is one end of a session: it writes messages in order, sends heartbeats,
// and tells when the peer is gone.
type Link[M any] struct {
	// Out takes the messages to write. A nil one ends Write.
	Out chan *M

	socket      *Socket
	timeout     time.Duration
	heard, sent atomic.Uint64
}

// NewLink starts no goroutine. The caller runs Write and Watch.
func NewLink[M any](socket *Socket, timeout time.Duration) *Link[M] {
	return &Link[M]{Out: make(chan *M, 32), socket: socket, timeout: timeout}
}

// Heard notes a message from the peer.
func (l *Link[M]) Heard() { l.heard.Add(1) }

// Write passes messages to send until that fails or ctx ends.
func (l *Link[M]) Write(ctx context.Context, send func(*M) error) error {
	beat := time.NewTicker(l.timeout / beats)
	defer beat.Stop()
	for {
		var m *M
		select {
		case m = <-l.Out:
		case <-beat.C:
			m = new(M)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if m == nil {
			return nil
		}
		if err := send(m); err != nil {
			return err
		}
		l.sent.Add(1)
	}
}

// Watch returns an error once either direction has stood still for the timeout,
// or nil when ctx ends. It counts beats and not time, so that a pause of this
// process is not held against the peer.
func (l *Link[M]) Watch(ctx context.Context) error {
	beat := time.NewTicker(l.timeout / beats)
	defer beat.Stop()
	var in, out progress
	for {
		select {
		case <-beat.C:
		case <-ctx.Done():
			return nil
		}
		silent, stuck := in.stalled(l.heard.Load(), l.socket.read.Load()), out.stalled(l.sent.Load(), l.socket.written.Load())
		switch {
		case stuck:
			return fmt.Errorf("the peer read nothing for %v", l.timeout)
		case silent:
			return fmt.Errorf("the peer was silent for %v", l.timeout)
		}
	}
}

type progress struct {
	messages, bytes uint64
	misses          int
}

func (p *progress) stalled(messages, bytes uint64) bool {
	if p.misses++; messages != p.messages || bytes-p.bytes > trickle {
		p.misses = 0
	}
	p.messages, p.bytes = messages, bytes
	return p.misses >= beats
}

// Signal wakes the reader of a channel that has room for one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
