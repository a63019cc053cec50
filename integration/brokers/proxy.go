package brokers

import (
	"errors"
	"io"
	"net"
	"sync"

	"github.com/Shopify/toxiproxy/v2/toxics"
)

// A Proxy forwards TCP connections and breaks them on demand.
// Its methods act on all of its ports, and are safe for concurrent use.
type Proxy struct {
	mu        sync.Mutex
	changed   *sync.Cond // signals a new state
	state     proxyState
	toxic     toxics.Toxic
	listeners []net.Listener
	links     map[*link]struct{}
	wg        sync.WaitGroup
}

type proxyState int

const (
	flowing proxyState = iota
	stalled
	cut
	closed
)

// A link is a client's connection and, once dialed, the matching one to the target.
// It is live while it is in Proxy.links.
type link struct {
	client, server *net.TCPConn
	stalled        bool // on its own, whatever the proxy's state
}

// NewProxy returns a proxy with no ports yet.
func NewProxy() *Proxy {
	p := &Proxy{links: make(map[*link]struct{})}
	p.changed = sync.NewCond(&p.mu)
	return p
}

// Forward listens on addr, forwards its connections to target, and returns the address it bound.
func (p *Proxy) Forward(addr, target string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == closed {
		return "", net.ErrClosed
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	p.listeners = append(p.listeners, l)
	p.wg.Go(func() { p.accept(l, target) })
	return l.Addr().String(), nil
}

// Cut resets every connection, and each new one as soon as it is made.
// The ports stay bound, so that nothing else can take them.
func (p *Proxy) Cut() { p.set(cut) }

// Stall stops moving bytes and closes, in both directions, and keeps sockets open.
// New connections are accepted and stall too. Nothing is lost unless Cut follows.
func (p *Proxy) Stall() { p.set(stalled) }

// Restore undoes Cut or Stall.
func (p *Proxy) Restore() { p.set(flowing) }

// Close ends all connections and frees the ports.
func (p *Proxy) Close() {
	p.set(closed)
	p.wg.Wait()
}

func (p *Proxy) set(state proxyState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == closed {
		return
	}
	p.state = state
	if state == closed {
		for _, l := range p.listeners {
			l.Close()
		}
	}
	if state == cut || state == closed {
		for l := range p.links {
			reset(l.client)
			reset(l.server)
		}
		clear(p.links)
	}
	p.changed.Broadcast()
}

func (p *Proxy) accept(listener net.Listener, target string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			// Better refused than left hanging in the backlog.
			listener.Close()
			return
		}
		l := &link{client: conn.(*net.TCPConn)}
		p.mu.Lock()
		if p.state == cut || p.state == closed {
			reset(l.client)
		} else {
			p.links[l] = struct{}{}
			p.wg.Go(func() { p.serve(l, target) })
		}
		p.mu.Unlock()
	}
}

func (p *Proxy) serve(l *link, target string) {
	defer p.drop(l)
	if !p.await(l) {
		return
	}
	conn, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	p.mu.Lock()
	l.server = conn.(*net.TCPConn)
	p.mu.Unlock()
	if !p.await(l) { // A cut during the dial missed the server's side.
		return
	}

	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(l, l.server, l.client) })
	p.pump(l, l.client, l.server)
	pumps.Wait()
}

// pump moves one direction of a link until it ends.
func (p *Proxy) pump(l *link, dst, src *net.TCPConn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if !p.await(l) {
			return
		}
		if n > 0 {
			if err := p.write(dst, buf[:n]); err != nil {
				// The other pump still has dst's last bytes to deliver, and then ends the link.
				return
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = dst.CloseWrite()
			return
		case err != nil:
			p.drop(l)
			return
		}
	}
}

// await blocks during a stall, and reports whether the link is still live.
func (p *Proxy) await(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, live := p.links[l]; !live || p.state != stalled && !l.stalled {
			return live
		}
		p.changed.Wait()
	}
}

func (p *Proxy) drop(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
	l.client.Close()
	if l.server != nil {
		l.server.Close()
	}
	p.changed.Broadcast()
}

// reset closes a connection with RST, discarding what it has not yet sent.
func reset(conn *net.TCPConn) {
	if conn != nil {
		_ = conn.SetLinger(0)
		conn.Close()
	}
}
