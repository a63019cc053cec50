package remoting

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// answerTimeout is how long a server may owe an answer before its connection
// counts as dead, whether or not the caller still waits.
const answerTimeout = 30 * time.Second

const requestMembersChanged = 40

// Dialer makes connections.
type Dialer struct {
	Connect func(ctx context.Context, address string) (net.Conn, error)
	Keys    Keys
}

// Conn is one connection, on which any number of calls may be in flight. It
// never recovers from a failure.
type Conn struct {
	address string
	keys    Keys
	socket  net.Conn
	queued  chan struct{}
	changed chan struct{}
	loops   sync.WaitGroup
	alive   context.Context
	kill    context.CancelCauseFunc

	mu      sync.Mutex
	opaque  int32
	pending map[int32]*call
	unsent  net.Buffers
}

// Dial connects to a server. The caller must close the connection.
func (d Dialer) Dial(ctx context.Context, address string) (*Conn, error) {
	socket, err := d.Connect(ctx, address)
	if err != nil {
		err = fmt.Errorf("rocketmq: connect to %s: %w", address, err)
		if isTLSRefusal(err) {
			return nil, driver.Refused(err)
		}
		return nil, driver.NotSent(err)
	}
	c := &Conn{
		address: address, keys: d.Keys, socket: socket, pending: map[int32]*call{},
		queued: make(chan struct{}, 1), changed: make(chan struct{}, 1),
	}
	c.alive, c.kill = context.WithCancelCause(context.Background())
	c.loops.Go(func() { c.fail(c.read()) })
	c.loops.Go(func() { c.fail(c.write()) })
	return c, nil
}

// Alive ends when the connection does, with the cause.
func (c *Conn) Alive() context.Context { return c.alive }

// MembersChanged signals that a group joined on this connection gained or lost a member.
func (c *Conn) MembersChanged() <-chan struct{} { return c.changed }

// Close fails the calls in flight, and waits for the connection's goroutines.
func (c *Conn) Close() {
	c.fail(net.ErrClosed)
	c.loops.Wait()
}

func (c *Conn) fail(cause error) {
	err := fmt.Errorf("rocketmq: connection to %s: %w", c.address, cause)
	if isTLSRefusal(cause) {
		err = driver.Refused(err)
	}
	c.kill(err)
	socket := c.socket
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn() // TLS's goodbye would block on a stalled socket.
	}
	socket.Close()

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.pending {
		call.finish(nil, context.Cause(c.alive))
	}
	c.pending, c.unsent = nil, nil
}

func (c *Conn) read() error {
	in := bufio.NewReaderSize(c.socket, 16<<10)
	for {
		f, err := readFrame(in)
		if err != nil {
			return err
		}
		if f.Flag&flagResponse == 0 {
			if f.Code == requestMembersChanged {
				signal(c.changed)
			}
			continue
		}
		c.mu.Lock()
		call := c.pending[f.Opaque]
		delete(c.pending, f.Opaque)
		c.mu.Unlock()
		switch {
		case call == nil:
		case f.Code == codeSuccess:
			call.finish(f, nil)
		default:
			call.finish(f, &serverError{c.address, f.Code, f.Remark})
		}
	}
}

// write runs apart from the callers, so that none of them blocks on the socket
// and requests that are made together share a system call.
func (c *Conn) write() error {
	for {
		select {
		case <-c.queued:
		case <-c.alive.Done():
			return net.ErrClosed
		}
		c.mu.Lock()
		buffers := c.unsent
		c.unsent = nil
		c.mu.Unlock()
		if _, err := buffers.WriteTo(c.socket); err != nil {
			return err
		}
	}
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// call is a request in flight. Nobody has to wait for it.
type call struct {
	done     chan struct{}
	overdue  *time.Timer
	response *frame
	err      error
}

func failedCall(err error) *call {
	call := &call{done: make(chan struct{}), err: err}
	close(call.done)
	return call
}

func (c *call) finish(response *frame, err error) {
	c.overdue.Stop()
	c.response, c.err = response, err
	close(c.done)
}

func (c *call) wait(ctx context.Context) (*frame, error) {
	select {
	case <-c.done:
		return c.response, c.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var errSilent = errors.New("the server stopped answering")

// start queues a request, which the server may hold for the given time.
func (c *Conn) start(code int, args fields, body []byte, hold time.Duration) *call {
	if len(body) > MaxBody {
		return failedCall(driver.Refused(fmt.Errorf("rocketmq: a request of %d bytes is %w", len(body), ErrTooLarge)))
	}
	request := frame{Code: code, Fields: args, body: body}
	c.keys.sign(&request)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := context.Cause(c.alive); errors.Is(err, driver.ErrRefused) {
		return failedCall(err)
	} else if err != nil {
		return failedCall(driver.NotSent(err))
	}
	c.opaque++
	request.Opaque = c.opaque
	call := &call{done: make(chan struct{}), overdue: time.AfterFunc(answerTimeout+hold, func() { c.fail(errSilent) })}
	c.pending[request.Opaque] = call
	c.unsent = append(c.unsent, request.head())
	if len(body) > 0 {
		c.unsent = append(c.unsent, body)
	}
	signal(c.queued)
	return call
}

func (c *Conn) do(ctx context.Context, code int, args fields, body []byte) (*frame, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return c.start(code, args, body, 0).wait(ctx)
}
