package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry/ferry/core/driver"
)

var errNoAnswer = errors.New("no answer in time")

// conn is one connection. One request uses it at a time, so that ending a
// request is as simple as closing the socket, and a long poll holds up no other.
type conn struct {
	broker *sarama.Broker
	// socket, formatter and transfers serve [pool.transfer].
	socket    net.Conn
	formatter *kmsg.RequestFormatter
	transfers int32
	// close interrupts whatever the connection is doing, and waits for its goroutine.
	close     func()
	idleSince time.Time
}

func dial(ctx context.Context, cfg *driver.Config, opts *options, addr string) (*conn, error) {
	socket, err := cfg.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	raw := socket
	if secure, ok := socket.(*tls.Conn); ok {
		raw = secure.NetConn() // A TLS goodbye would block on a stalled socket.
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	c := &conn{broker: sarama.NewBroker(addr), socket: socket, formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(opts.clientID))}
	c.close = sync.OnceFunc(func() {
		end()
		raw.Close()
		c.broker.Close()
	})

	conf := sarama.NewConfig()
	conf.Version = sarama.V2_8_0_0
	conf.ClientID = opts.clientID
	conf.MetricRegistry = noMetrics{conf.MetricRegistry}
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, dialed{socket}
	// Each request has its own limit: see conn.use.
	conf.Net.ReadTimeout, conf.Net.WriteTimeout = 48*time.Hour, 48*time.Hour
	configureSASL(life, conf, cfg, opts.mechanism)

	if err = c.broker.Open(conf); err == nil {
		err = c.use(ctx, driver.DialTimeout, func() error {
			if connected, err := c.broker.Connected(); !connected {
				return cmp.Or(err, sarama.ErrNotConnected)
			}
			return nil
		})
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// use runs one exchange. The connection is closed if it returns an error.
func (c *conn) use(ctx context.Context, limit time.Duration, exchange func() error) error {
	timer := time.AfterFunc(limit, c.close)
	stop := context.AfterFunc(ctx, c.close)
	err := exchange()
	inTime, wanted := timer.Stop(), stop()
	switch {
	case !wanted:
		err = context.Cause(ctx)
	case !inTime:
		err = errNoAnswer
	}
	if err != nil {
		c.close()
	}
	return err
}

// describeLogin leaves out the broker's words on a failed login, which may quote a token.
func describeLogin(err error, mechanism sarama.SASLMechanism) error {
	for _, code := range []sarama.KError{sarama.ErrSASLAuthenticationFailed, sarama.ErrUnsupportedSASLMechanism, sarama.ErrIllegalSASLState} {
		if errors.Is(err, code) {
			return fmt.Errorf("log in with sasl=%s: %w", strings.ToLower(string(mechanism)), code)
		}
	}
	return err
}

// dialed hands sarama a socket that is already open.
type dialed struct{ socket net.Conn }

func (d dialed) Dial(string, string) (net.Conn, error) { return d.socket, nil }

// noMetrics keeps sarama from making meters, the first of which would start a
// goroutine that never ends.
type noMetrics struct{ metrics.Registry }

func (r noMetrics) GetOrRegister(name string, create any) any {
	switch create.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Histogram:
		return metrics.NilHistogram{}
	case func() metrics.Counter:
		return metrics.NilCounter{}
	}
	return r.Registry.GetOrRegister(name, create)
}
