// Package rpc is request and reply over a bus (rules 24 and 25).
//
// A request names its caller's inbox in ReplyTo, the call in CorrelationID and the
// deadline in ExpiresAt. A reply repeats the CorrelationID. Either side may
// therefore be a plain client of the broker.
package rpc

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

// DefaultTimeout limits a call whose context has no deadline.
const DefaultTimeout = 30 * time.Second

// Client makes calls, and receives all their replies at one address. It is safe
// for concurrent use, and meant to be kept.
type Client struct {
	bus     *core.Bus
	inbox   *core.Subscription
	timeout time.Duration
	stop    context.CancelFunc
	stopped chan struct{}
	name    string
	started atomic.Uint64
	// alarms are the client's own, since a timer belongs to its synctest bubble.
	alarms sync.Pool

	mu     sync.Mutex
	calls  map[string]*call
	closed error
}

// Option configures [NewClient].
type Option func(*Client)

// WithTimeout replaces [DefaultTimeout].
func WithTimeout(d time.Duration) Option { return func(c *Client) { c.timeout = d } }

// NewClient returns once the client's inbox can receive; ctx bounds only that.
// The client ends with [Client.Close], or with the bus.
func NewClient(ctx context.Context, bus *core.Bus, opts ...Option) (*Client, error) {
	c := &Client{bus: bus, name: core.NewID(), timeout: DefaultTimeout, stopped: make(chan struct{}), calls: make(map[string]*call)}
	c.alarms.New = func() any { return newAlarm() }
	for _, opt := range opts {
		opt(c)
	}
	if c.timeout <= 0 {
		return nil, fmt.Errorf("rpc: %w timeout %v: it must be positive", core.ErrInvalid, c.timeout)
	}
	var err error
	if c.inbox, err = bus.Subscribe(ctx, core.Inbox()); err != nil {
		return nil, fmt.Errorf("rpc: opening the inbox: %w", err)
	}
	var running context.Context
	running, c.stop = context.WithCancel(context.Background())
	go c.receive(running)
	return c, nil
}

// Close fails the calls in flight, and all later ones, with [core.ErrClosed], and
// removes the inbox. It may be called more than once.
func (c *Client) Close(ctx context.Context) error {
	c.failAll(core.ErrClosed)
	c.stop()
	<-c.stopped
	return c.inbox.Close(ctx)
}

func (c *Client) newCallID() string {
	var digits [16]byte
	return c.name + "-" + string(strconv.AppendUint(digits[:0], c.started.Add(1), 36))
}

func (c *Client) receive(ctx context.Context) {
	defer close(c.stopped)
	for {
		d, err := c.inbox.Receive(ctx)
		if err != nil {
			c.failAll(err)
			return
		}
		reply := d.Message
		d.Ack()
		c.dispatch(reply)
	}
}

// dispatch never blocks, so that no caller can hold up another's replies.
func (c *Client) dispatch(reply *core.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call := c.calls[reply.CorrelationID]; call != nil {
		call.accept(reply)
	}
}

func (c *Client) failAll(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed != nil {
		return
	}
	c.closed = fmt.Errorf("rpc: %w", err)
	for _, call := range c.calls {
		call.fail(c.closed)
	}
}
