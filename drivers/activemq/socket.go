package activemq

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// nudgeDelay leaves time for a frame of go-amqp's to make a nudge needless.
const nudgeDelay = 250 * time.Microsecond

// emptyFrame is AMQP's heartbeat.
var emptyFrame = []byte{0, 0, 0, frameHeaderSize, 2, 0, 0, 0}

// socket lies between go-amqp, which writes each frame in one call, and the broker.
//
// A stock broker leaves Nagle's algorithm on, so it holds a small write back
// until the one before is acknowledged, which a client that only listens does
// after 40 ms. That would be added to every batch. So the socket nudges the
// broker with an empty frame when it has read and has nothing to say.
type socket struct {
	net.Conn
	incoming     enveloper
	writeTimeout time.Duration

	drainCredit atomic.Uint32 // goes into the next drain request
	open        atomic.Bool   // the handshake is over
	unanswered  atomic.Bool   // a read came after the last write
	silent      atomic.Bool   // a read has timed out
	nudge       *time.Timer
}

var errSilent = errors.New("ActiveMQ was silent for longer than idle_timeout")

func newSocket(raw net.Conn, writeTimeout time.Duration) *socket {
	s := &socket{Conn: raw, writeTimeout: writeTimeout}
	s.incoming.from = readerFunc(s.read)
	s.nudge = time.AfterFunc(nudgeDelay, func() {
		if s.unanswered.Load() {
			_ = s.SetWriteDeadline(time.Now().Add(s.writeTimeout))
			if _, err := s.Write(emptyFrame); errors.Is(err, os.ErrDeadlineExceeded) {
				s.drop() // Half a frame may have gone out.
			}
		}
	})
	return s
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *socket) Read(p []byte) (int, error) { return s.incoming.Read(p) }

func (s *socket) read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// go-amqp tells nobody until a blocked write has ended too.
		s.silent.Store(true)
		s.drop()
	} else if err == nil && s.open.Load() && !s.unanswered.Swap(true) {
		s.nudge.Reset(nudgeDelay)
	}
	return n, err
}

func (s *socket) Write(frame []byte) (int, error) {
	out := frame
	if isDrain(frame) {
		out = mendDrain(frame, s.drainCredit.Load())
	}
	s.unanswered.Store(false)
	if _, err := s.Conn.Write(out); err != nil {
		if s.silent.Load() {
			err = errSilent
		}
		return 0, err
	}
	return len(frame), nil
}

// drop closes the socket at once, without the farewell of TLS, which may block.
func (s *socket) drop() {
	raw := s.Conn
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn()
	}
	_ = raw.Close()
}
