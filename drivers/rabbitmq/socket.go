package rabbitmq

import (
	"context"
	"net"
	"sync"
)

const (
	// corkLimit is how much is gathered for one write, so that the broker can
	// start on a large batch while the rest is encoded.
	corkLimit = 16 << 10
	// bufferLimit is how much may be unwritten before publishers wait.
	bufferLimit = 1 << 20
)

// socket is a connection whose Write never blocks. The client library writes
// under its locks and without a context, and once for each message. Writing from
// one goroutine here keeps callers free of a stalled peer, and joins the writes.
type socket struct {
	net.Conn
	wake chan struct{}
	dead chan struct{}

	mu      sync.Mutex
	buffer  []byte
	corks   int
	drained chan struct{} // nil unless someone waits for room
	err     error         // the first failure
}

func newSocket(conn net.Conn) *socket {
	return &socket{Conn: conn, wake: make(chan struct{}, 1), dead: make(chan struct{})}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil {
		s.fail(err)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	s.buffer = append(s.buffer, p...)
	if s.corks == 0 || len(s.buffer) >= corkLimit {
		s.flush()
	}
	return len(p), nil
}

func (s *socket) flush() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// cork holds small writes back until the next uncork, whoever calls it.
// The caller must not wait for anything in between but room.
func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corks++
}

func (s *socket) uncork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corks--
	s.flush()
}

// awaitRoom is the back-pressure that Write does not give.
func (s *socket) awaitRoom(ctx context.Context) error {
	for {
		s.mu.Lock()
		if len(s.buffer) < bufferLimit {
			s.mu.Unlock()
			return nil
		}
		if s.drained == nil {
			s.drained = make(chan struct{})
		}
		drained := s.drained
		s.mu.Unlock()
		select {
		case <-drained:
		case <-s.dead:
			return s.failure()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// pump writes until the socket fails or is closed.
func (s *socket) pump() {
	var spare []byte
	for {
		select {
		case <-s.wake:
		case <-s.dead:
			return
		}
		s.mu.Lock()
		out := s.buffer
		s.buffer = spare[:0]
		if s.drained != nil {
			close(s.drained)
			s.drained = nil
		}
		s.mu.Unlock()
		if len(out) > 0 {
			// Not Close: the broker's reason for hanging up may still be unread.
			if _, err := s.Conn.Write(out); err != nil {
				s.fail(err)
				return
			}
		}
		if spare = out; cap(spare) > 4*bufferLimit {
			spare = nil
		}
	}
}

func (s *socket) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		close(s.dead)
	}
}

func (s *socket) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close drops what is unwritten. It goes beneath TLS, whose goodbye could block.
func (s *socket) Close() error {
	s.fail(net.ErrClosed)
	if secure, ok := s.Conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn().Close()
	}
	return s.Conn.Close()
}
