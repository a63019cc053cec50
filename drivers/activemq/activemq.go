// Package activemq is Ferry's driver for ActiveMQ Classic, over AMQP 1.0.
// Import it for its side effect, which registers the scheme:
//
//	activemq://user:password@host1:5672,host2:5672
//
// It needs no scheduler, plugin or JMX on the broker.
package activemq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

// defaultIdleTimeout is under the broker's own 30 s, so that a member that is
// cut off stops work before its shards go to another.
const defaultIdleTimeout = 20 * time.Second

func init() {
	driver.Register("activemq", driver.Scheme{Options: []string{"idle_timeout"}, Port: 5672, Open: open})
}

// client implements [driver.Driver].
type client struct {
	cfg         *driver.Config
	idleTimeout time.Duration
	names       names

	// A broker that is short of space stops reading a connection that sends,
	// so acks and everything else have another.
	sending, receiving *queuekit.Redialer[*conn]

	seenTopics sync.Map // of physical names; see topicExists
}

func open(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	c := &client{
		cfg:         cfg,
		idleTimeout: cfg.Duration("idle_timeout", defaultIdleTimeout, time.Second),
		names:       newNames(cfg.Namespace),
	}
	switch {
	case cfg.Err() != nil:
		return nil, cfg.Err()
	case cfg.Path != "" && cfg.Path != "/":
		return nil, fmt.Errorf("%w URL: activemq:// has no path; use the option namespace to keep applications apart", driver.ErrInvalid)
	case cfg.User == "" && cfg.Password != "":
		return nil, fmt.Errorf("%w URL: a password needs a user", driver.ErrInvalid)
	case cfg.Token != nil:
		return nil, fmt.Errorf("%w: ActiveMQ takes no bearer token; put a user and password in the URL", driver.ErrInvalid)
	}
	c.sending = queuekit.NewRedialer(cfg.Hosts, c.dial)
	c.receiving = queuekit.NewRedialer(cfg.Hosts, c.dial)
	if _, err := c.receiving.Get(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (*client) Traits() driver.Traits { return driver.Traits{} }

func (*client) Seek(context.Context, driver.Source, driver.Spec, driver.Position) error {
	return fmt.Errorf("ActiveMQ cannot replay messages: %w", errors.ErrUnsupported)
}

func (*client) Delete(context.Context, driver.Source, driver.Spec) error {
	return fmt.Errorf("ActiveMQ deletes destinations only through JMX: %w", errors.ErrUnsupported)
}

func (c *client) Ping(ctx context.Context) error {
	return c.control(ctx, func(cn *conn) error { return cn.touchAsSender("") })
}

func (c *client) Close(ctx context.Context) error {
	return errors.Join(c.sending.Close(ctx), c.receiving.Close(ctx))
}

// control runs work on the receiving connection. See [conn.do].
func (c *client) control(ctx context.Context, work func(*conn) error) error {
	cn, err := c.receiving.Get(ctx)
	if err != nil {
		return err
	}
	return cn.do(ctx, func() error { return work(cn) })
}

// alone runs work on the caller's goroutine, with a connection of its own that
// is dropped when ctx ends.
func (c *client) alone(ctx context.Context, work func(*conn) error) error {
	shared, err := c.receiving.Get(ctx)
	if err != nil {
		return err
	}
	attempt, cancel := context.WithTimeout(ctx, driver.DialTimeout)
	defer cancel()
	cn, err := c.dial(attempt, shared.host)
	if err != nil {
		return err
	}
	defer cn.Close(ctx)
	defer context.AfterFunc(ctx, cn.socket.drop)()
	if err = work(cn); err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return classify(err)
}
