package brokers_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/ferry/ferry/integration/brokers"
)

const (
	patience = 10 * time.Second       // for what must happen
	silence  = 100 * time.Millisecond // for what must not
)

// A rig is a proxy in front of a listener.
type rig struct {
	*brokers.Proxy
	t      *testing.T
	addr   string
	target *net.TCPListener
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	target, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { target.Close() })
	r := &rig{Proxy: brokers.NewProxy(), t: t, target: target}
	t.Cleanup(r.Close)
	if r.addr, err = r.Forward("127.0.0.1:0", target.Addr().String()); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) keep(conn net.Conn, err error) *net.TCPConn {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

func (r *rig) dial() *net.TCPConn {
	r.t.Helper()
	return r.keep(net.Dial("tcp", r.addr))
}

func (r *rig) accept() *net.TCPConn {
	r.t.Helper()
	_ = r.target.SetDeadline(time.Now().Add(patience))
	return r.keep(r.target.Accept())
}

func (r *rig) wantNoConnection() {
	r.t.Helper()
	_ = r.target.SetDeadline(time.Now().Add(silence))
	if _, err := r.target.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("the target's Accept returned %v, want a timeout", err)
	}
}

func (r *rig) send(conn net.Conn, s string) {
	r.t.Helper()
	if _, err := io.WriteString(conn, s); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) want(conn net.Conn, s string) {
	r.t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	got := make([]byte, len(s))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != s {
		r.t.Fatalf("read %q, %v; want %q", got, err, s)
	}
}

func (r *rig) wantSilent(conn net.Conn) {
	r.t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(silence))
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("read %d bytes, %v; want a timeout", n, err)
	}
}

func (r *rig) wantEnded(conn net.Conn) {
	r.t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if n, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("read %d bytes, %v; want the connection's end", n, err)
	}
}

func TestProxyForwardsAndPassesOnHalfClose(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()
	sent := make([]byte, 1<<20)
	rand.Read(sent)
	go func() {
		_, _ = client.Write(sent)
		_ = client.CloseWrite()
	}()

	_ = server.SetReadDeadline(time.Now().Add(patience))
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("read %d bytes, %v; want the %d sent", len(got), err, len(sent))
	}
	r.send(server, "reply")
	r.want(client, "reply")
}

func TestProxyCut(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()

	r.Cut()
	r.wantEnded(client)
	r.wantEnded(server)
	// The reset can arrive before Dial returns, or after.
	if conn, err := net.Dial("tcp", r.addr); err == nil {
		r.wantEnded(r.keep(conn, nil))
	}
	r.wantNoConnection()

	r.Restore()
	r.send(r.dial(), "again")
	r.want(r.accept(), "again")
}

func TestProxyStallLosesNothing(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()

	r.Stall()
	late := r.dial()
	r.send(client, "up")
	r.send(server, "down")
	r.send(late, "late")
	r.wantSilent(client)
	r.wantSilent(server)
	r.wantSilent(late)
	r.wantNoConnection()

	r.Restore()
	r.want(server, "up")
	r.want(client, "down")
	r.want(r.accept(), "late")
}

func TestProxyStallHidesClose(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()

	r.Stall()
	client.Close()
	r.wantSilent(server)

	r.Restore()
	r.wantEnded(server)
}

func TestProxyCutDiscardsStalledBytes(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()

	r.Stall()
	r.send(client, "lost")
	r.wantSilent(server)
	r.Cut()
	r.Restore()
	r.wantEnded(server)
}

func TestProxyEndsClientWhenTargetIsDown(t *testing.T) {
	r := newRig(t)
	r.target.Close()
	r.wantEnded(r.dial())
}

func TestProxyCloseDuringStall(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()

	r.Stall()
	r.send(client, "held")
	r.Close()
	r.wantEnded(client)
	r.wantEnded(server)
	if _, err := r.Forward("127.0.0.1:0", r.target.Addr().String()); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("Forward after Close returned %v, want net.ErrClosed", err)
	}
}
