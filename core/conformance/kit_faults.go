package conformance

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var errInjected = errors.New("a fault that the case injected")

// sendFunc stores records on the real broker.
type sendFunc func([]*driver.Record) error

// onSend stands between the engine and the driver's Send.
func onSend(hook func(ctx context.Context, records []*driver.Record, send sendFunc) error) core.Option {
	return core.WithDriverWrapper(func(d driver.Driver) driver.Driver { return sendHook{d, hook} })
}

type sendHook struct {
	driver.Driver
	hook func(context.Context, []*driver.Record, sendFunc) error
}

func (d sendHook) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	return d.hook(ctx, records, func(records []*driver.Record) error { return d.Driver.Send(ctx, to, spec, records) })
}

// evictor ends a bus's memberships as a failed connection would.
type evictor struct {
	driver.Driver
	cancels list[context.CancelFunc]
}

func (e *evictor) option() core.Option {
	return core.WithDriverWrapper(func(d driver.Driver) driver.Driver {
		e.Driver = d
		return e
	})
}

func (e *evictor) Consume(ctx context.Context, req driver.Membership, member driver.Member) error {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	e.cancels.add(cancel)
	err := e.Driver.Consume(inner, req, member)
	if inner.Err() != nil && ctx.Err() == nil {
		return errInjected
	}
	return err
}

func (e *evictor) evict() {
	for _, cancel := range e.cancels.all() {
		cancel()
	}
}

// proxy returns the target's proxy, which is restored when the case ends.
func (t *T) proxy() *Proxy {
	p := t.suite.Proxy
	t.Cleanup(p.Restore)
	return p
}

// openProxied opens a bus behind the proxy.
func (t *T) openProxied(options ...string) *core.Bus {
	bus := t.openAt(t.scratch(t.suite.Proxy.URL, options...))
	t.proxy() // Cleanups run backwards: the bus closes over a working proxy.
	return bus
}

// withHosts replaces the hosts of a URL, and keeps any user before them.
func withHosts(url string, hosts ...string) string {
	before, _, after := cutHosts(url)
	return before + strings.Join(hosts, ",") + after
}

func cutHosts(url string) (before, hosts, after string) {
	start := strings.Index(url, "//") + 2
	end := start + strings.IndexAny(url[start:]+"/", "/?")
	start += strings.LastIndex(url[start:end], "@") + 1
	return url[:start], url[start:end], url[end:]
}

// listen runs a loopback server that is no broker, and returns its address.
// It hangs up at once, or else stays silent.
func (t *T) listen(hangUp bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.Must(err)
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if hangUp {
				conn.Close()
			} else {
				defer conn.Close()
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
	})
	return listener.Addr().String()
}

// openError is for an Open that should fail.
func (t *T) openError(ctx context.Context, url string, opts ...core.Option) error {
	bus, err := t.dial(ctx, url, opts...)
	if err == nil {
		t.Must(bus.Close(t.ctx))
	}
	return err
}
