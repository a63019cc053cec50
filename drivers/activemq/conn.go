package activemq

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/Azure/go-amqp"
)

// untilBroken is the context of every go-amqp call that writes a frame. If its
// context ends, such a call skips the frame or breaks off in the middle of it,
// which ruins the session for everyone. They all end when the connection does.
var untilBroken = context.Background()

// goodbyeLimit is how long Close waits for a socket to take the last frame.
const goodbyeLimit = 2 * time.Second

var errConnClosed = errors.New("the connection to ActiveMQ has closed")

// conn is one connection with one session.
type conn struct {
	host    string
	socket  *socket
	amqp    *amqp.Conn
	session *amqp.Session
	catalog catalog

	// attaching is held for each attach, because go-amqp frees the handle of a
	// refused link before the broker does.
	attaching sync.Mutex
	draining  sync.Mutex

	mu      sync.Mutex
	closed  bool
	idle    []*amqp.Sender
	running sync.WaitGroup
}

func (c *client) dial(ctx context.Context, host string) (*conn, error) {
	raw, err := c.cfg.Dial(ctx, host)
	if err != nil {
		return nil, explainDial(err)
	}
	cn := &conn{host: host, socket: newSocket(raw, c.idleTimeout)}
	options := &amqp.ConnOptions{
		ContainerID:  "ferry-" + rand.Text(), // The broker wants each to be unique.
		IdleTimeout:  c.idleTimeout,
		WriteTimeout: c.idleTimeout,
		SASLType:     amqp.SASLTypeAnonymous(),
	}
	if c.cfg.User != "" {
		options.SASLType = amqp.SASLTypePlain(c.cfg.User, c.cfg.Password)
	}

	keep := context.AfterFunc(ctx, cn.socket.drop)
	if cn.amqp, err = amqp.NewConn(untilBroken, cn.socket, options); err == nil {
		cn.socket.open.Store(true)
		cn.session, err = cn.amqp.NewSession(untilBroken, nil)
	}
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		cn.socket.drop()
		if cn.amqp != nil {
			_ = cn.amqp.Close()
		}
		return nil, explainDial(err)
	}
	return cn, nil
}

// Broken implements [queuekit.Conn].
func (cn *conn) Broken() bool {
	select {
	case <-cn.amqp.Done():
		return true
	default:
		return false
	}
}

// Close implements [queuekit.Conn]. Whatever mattered has been confirmed by
// now, so a failed goodbye is no error.
func (cn *conn) Close(ctx context.Context) error {
	cn.mu.Lock()
	cn.closed = true
	cn.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, goodbyeLimit)
	defer cancel()
	defer context.AfterFunc(ctx, cn.socket.drop)()
	_ = cn.amqp.Close()
	cn.running.Wait()
	return nil
}

// spawn runs f on a goroutine that Close waits for, unless Close has begun.
func (cn *conn) spawn(f func()) (started bool) {
	cn.mu.Lock()
	defer cn.mu.Unlock()
	if !cn.closed {
		cn.running.Go(f)
	}
	return !cn.closed
}

// do waits for work until ctx ends. Work that is abandoned runs on, so it must
// release its own links, and its caller may read its results only after nil.
func (cn *conn) do(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	if !cn.spawn(func() { done <- work() }) {
		return errConnClosed
	}
	select {
	case err := <-done:
		return classify(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// newSender attaches to an address, or with none to the relay, which routes
// each message by its "to" field. Attaching creates a destination that is absent.
func (cn *conn) newSender(address string) (*amqp.Sender, error) {
	cn.attaching.Lock()
	defer cn.attaching.Unlock()
	sender, err := cn.session.NewSender(untilBroken, address, nil)
	return sender, cn.checkSession(err)
}

// newReceiver attaches to an address. That creates the destination, unless the
// address is a [composite].
func (cn *conn) newReceiver(address string, options amqp.ReceiverOptions) (*amqp.Receiver, error) {
	cn.attaching.Lock()
	defer cn.attaching.Unlock()
	receiver, err := cn.session.NewReceiver(untilBroken, address, &options)
	return receiver, cn.checkSession(err)
}

// checkSession breaks a connection that has lost its session, so that the next
// call dials anew.
func (cn *conn) checkSession(err error) error {
	if _, ended := errors.AsType[*amqp.SessionError](err); ended {
		cn.socket.drop()
	}
	return err
}

func (cn *conn) touchAsSender(address string) error {
	sender, err := cn.newSender(address)
	if err != nil {
		return err
	}
	return sender.Close(untilBroken)
}

func (cn *conn) touchAsReceiver(address string) error {
	receiver, err := cn.newReceiver(address, amqp.ReceiverOptions{Credit: manualCredit})
	if err != nil {
		return err
	}
	return receiver.Close(untilBroken)
}

// manualCredit attaches a receiver that gets nothing until it asks.
const manualCredit = -1

// presettled has the broker ack each message itself as it sends it.
var presettled = amqp.SenderSettleModeSettled.Ptr()
