package servertest

import (
	"context"
	"net"
	"sync"
	"testing"
)

// Proxy forwards loopback connections, and breaks them on demand.
type Proxy struct {
	// Addr is where it listens.
	Addr string

	mu sync.Mutex
	// epoch ends with a cut, and flowing is open during a stall.
	epoch   context.Context
	cut     context.CancelFunc
	flowing chan struct{}
}

// NewProxy runs one until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String()}
	p.epoch, p.cut = context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.join(client, target) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

// Cut closes every connection, and each new one, until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Stall stops moving bytes and keeps the sockets open, until Restore.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flowing == nil {
		p.flowing = make(chan struct{})
	}
}

// Restore undoes Cut and Stall.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.epoch.Err() != nil {
		p.epoch, p.cut = context.WithCancel(context.Background())
	}
	if p.flowing != nil {
		close(p.flowing)
		p.flowing = nil
	}
}

func (p *Proxy) join(client net.Conn, target string) {
	defer client.Close()
	p.mu.Lock()
	ctx, hangUp := context.WithCancel(p.epoch)
	p.mu.Unlock()
	defer hangUp()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(ctx, server, client); hangUp() })
	pumps.Go(func() { p.pump(ctx, client, server); hangUp() })
	<-ctx.Done()
	client.Close()
	server.Close()
	pumps.Wait()
}

func (p *Proxy) pump(ctx context.Context, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		p.mu.Lock()
		flowing := p.flowing
		p.mu.Unlock()
		if flowing != nil {
			select {
			case <-flowing:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
