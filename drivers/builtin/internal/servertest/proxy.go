package servertest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy forwards loopback connections until it is stalled.
type Proxy struct {
	// Addr is where it listens.
	Addr    string
	stalled atomic.Bool
}

// NewProxy runs one until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { client.Close() })
			if server, err := net.Dial("tcp", target); err == nil {
				context.AfterFunc(t.Context(), func() { server.Close() })
				running.Go(func() { p.pump(server, client) })
				running.Go(func() { p.pump(client, server) })
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return p
}

// Stall stops moving bytes for good, and keeps the sockets open.
func (p *Proxy) Stall() { p.stalled.Store(true) }

func (p *Proxy) pump(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || p.stalled.Load() {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
