package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

// goodbyeLimit bounds the closing handshake, which only keeps the broker's log tidy.
const goodbyeLimit = 2 * time.Second

// conn is one AMQP connection and all the goroutines that use it. They all end
// once its socket is closed.
type conn struct {
	amqp   *amqp.Connection
	socket *socket
	alarm  atomic.Pointer[alarm] // nil unless the broker blocks this connection

	mu      sync.Mutex
	closing bool
	workers sync.WaitGroup
}

type alarm struct {
	err     error
	cleared chan struct{}
}

func (s *settings) dial(ctx context.Context, host, role string) (*conn, error) {
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("ferry " + role)
	credentials, err := s.credentials(ctx)
	if err != nil {
		return nil, err
	}
	raw, err := s.Dial(ctx, host)
	if err != nil {
		return nil, classifyTLS(err)
	}
	c := &conn{socket: newSocket(raw)}
	c.workers.Go(c.socket.pump)

	keep := context.AfterFunc(ctx, func() { c.socket.Close() })
	c.amqp, err = amqp.Open(c.socket, amqp.Config{
		SASL:  []amqp.Authentication{login{credentials, properties}},
		Vhost: s.vhost, Heartbeat: s.heartbeat, Locale: "en_US", Properties: properties,
	})
	switch cause := c.socket.failure(); {
	case !keep():
		err = ctx.Err()
	case err == nil:
		blocks := c.amqp.NotifyBlocked(make(chan amqp.Blocking, 1))
		c.workers.Go(func() { c.watchAlarms(blocks) })
		return c, nil
	case cause == nil || errors.Is(cause, net.ErrClosed) || answered(err, amqp.AccessRefused) || answered(err, amqp.NotAllowed):
		err = classify(err)
	default:
		// The library blames the password or the vhost for a broken socket.
		err = classifyTLS(fmt.Errorf("rabbitmq: handshake: %w", cause))
	}
	c.socket.Close()
	c.workers.Wait()
	return nil, err
}

func (s *settings) credentials(ctx context.Context) (amqp.Authentication, error) {
	switch {
	case s.external:
		return &amqp.ExternalAuth{}, nil
	case s.Token != nil:
		token, err := s.Token(ctx)
		if err != nil {
			return nil, fmt.Errorf("rabbitmq: get a token: %w", err)
		}
		return &amqp.PlainAuth{Username: s.User, Password: token}, nil
	case s.User == "" && s.Password == "":
		return &amqp.PlainAuth{Username: "guest", Password: "guest"}, nil
	}
	return &amqp.PlainAuth{Username: s.User, Password: s.Password}, nil
}

// login asks the broker to say so when it refuses credentials. Otherwise it just
// hangs up, which looks like a network fault. The library overwrites the client's
// capabilities right before it calls Response, so this is the place to add one.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

// classifyTLS marks a certificate that either side does not accept.
func classifyTLS(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if op, ok := errors.AsType[*net.OpError](err); untrusted || notTLS || ok && op.Op == "remote error" {
		return driver.Refused(err)
	}
	return err
}

func (c *conn) watchAlarms(blocks <-chan amqp.Blocking) {
	set := func(next *alarm) {
		if old := c.alarm.Swap(next); old != nil {
			close(old.cleared)
		}
	}
	defer set(nil)
	for b := range blocks {
		if b.Active {
			set(&alarm{fmt.Errorf("rabbitmq: the broker blocks publishers: %q", b.Reason), make(chan struct{})})
		} else {
			set(nil)
		}
	}
}

// awaitAllClear keeps messages out of a socket that the broker does not read,
// where nobody could say whether they will be stored.
func (c *conn) awaitAllClear(ctx context.Context) error {
	for a := c.alarm.Load(); a != nil; a = c.alarm.Load() {
		select {
		case <-a.cleared:
		case <-ctx.Done():
			return c.explain(ctx.Err())
		}
	}
	return nil
}

// explain adds the alarm, if there is one, to the error of a call that gave up.
func (c *conn) explain(err error) error {
	if a := c.alarm.Load(); a != nil {
		return fmt.Errorf("%w: %w", a.err, err)
	}
	return err
}

// spawn runs work on a goroutine that Close waits for. Once Close has begun,
// work can only fail at once, and runs untracked.
func (c *conn) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		go work()
	} else {
		c.workers.Go(work)
	}
}

// await gives a context to calls of the client library. If ctx ends first, work
// goes on until the broker answers or the connection is closed.
func (c *conn) await(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	c.spawn(func() { done <- work() })
	select {
	case err := <-done:
		return classify(err)
	case <-ctx.Done():
		return c.explain(ctx.Err())
	}
}

func (c *conn) Broken() bool { return c.amqp.IsClosed() || c.socket.failure() != nil }

func (c *conn) Close(ctx context.Context) error {
	if !c.Broken() && c.alarm.Load() == nil {
		ctx, cancel := context.WithTimeout(ctx, goodbyeLimit)
		_ = c.await(ctx, c.amqp.Close) // All that matters has been confirmed.
		cancel()
	}
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	c.socket.Close()
	c.workers.Wait()
	return nil
}
