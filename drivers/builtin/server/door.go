package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

func listen(address string, hasTokens bool) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: the address to listen on: %w", driver.ErrInvalid, err)
	}
	if !hasTokens && !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("%w: %q is not a loopback address, so the server needs a token", driver.ErrInvalid, address)
	}
	return net.ListenTCP("tcp", addr)
}

// door accepts connections, and passes each to gRPC or HTTP by its first bytes.
type door struct {
	server     *Server
	listener   net.Listener
	grpc, http *handOff

	mu sync.Mutex
	// conns is nil once they are cut.
	conns map[net.Conn]struct{}
}

func newDoor(s *Server, l net.Listener) *door {
	return &door{server: s, listener: l, grpc: newHandOff(l.Addr()), http: newHandOff(l.Addr()), conns: map[net.Conn]struct{}{}}
}

func (d *door) accept() {
	for {
		raw, err := d.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// It is out of files or memory, which may pass.
			d.server.options.Logger.Warn("ferry: cannot accept a connection", "error", err)
			time.Sleep(250 * time.Millisecond)
		case d.add(raw):
			d.server.running.Go(func() { d.greet(raw) })
		default:
			d.server.metrics.reject("connections")
			_ = raw.Close()
		}
	}
}

func (d *door) add(raw net.Conn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns == nil || len(d.conns) >= d.server.options.MaxConnections {
		return false
	}
	d.conns[raw] = struct{}{}
	return true
}

func (d *door) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

func (d *door) greet(raw net.Conn) {
	const http2 = "PRI"
	c := &conn{Socket: wire.Socket{Conn: raw}, door: d, raw: raw}
	if config := d.server.options.TLS; config != nil {
		c.Conn = tls.Server(raw, config)
	}
	first := make([]byte, len(http2))
	_ = raw.SetDeadline(time.Now().Add(greetingTimeout)) // If it is closed, the read says so.
	if _, err := io.ReadFull(c, first); err != nil {
		d.server.options.Logger.Debug("ferry: a connection ended before its first request", "client", raw.RemoteAddr(), "error", err)
		_ = c.Close()
		return
	}
	_ = raw.SetDeadline(time.Time{})
	c.unread = first
	to := d.http
	if string(first) == http2 {
		to = d.grpc
	}
	select {
	case to.conns <- c:
	case <-to.closed:
		_ = c.Close()
	}
}

func (d *door) stopAccepting() {
	_, _, _ = d.listener.Close(), d.grpc.Close(), d.http.Close()
}

func (d *door) cut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for raw := range d.conns {
		_ = raw.Close()
	}
	d.conns = nil
}

type conn struct {
	wire.Socket
	door   *door
	raw    net.Conn
	unread []byte
}

func (c *conn) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Socket.Read(b)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Close skips the goodbye of TLS, which could block on a stuck client.
func (c *conn) Close() error {
	c.door.mu.Lock()
	delete(c.door.conns, c.raw)
	c.door.mu.Unlock()
	return c.raw.Close()
}

// CloseWrite lets net/http answer a request that it has not read to the end.
func (c *conn) CloseWrite() error { return c.raw.(*net.TCPConn).CloseWrite() }

func (c *conn) RemoteAddr() net.Addr { return clientAddr{c.raw.RemoteAddr(), c} }

// clientAddr leads from a gRPC stream to its connection.
type clientAddr struct {
	net.Addr
	conn *conn
}

// handOff is a listener of connections that were accepted elsewhere.
type handOff struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandOff(addr net.Addr) *handOff {
	return &handOff{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handOff) Addr() net.Addr { return h.addr }

func (h *handOff) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handOff) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}
