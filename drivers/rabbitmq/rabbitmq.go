// Package rabbitmq registers the amqp:// and amqps:// schemes, for RabbitMQ.
//
//	import _ "github.com/ferry/ferry/drivers/rabbitmq"
//
// It needs no plugin. See docs/rabbitmq.md for its options and wire form.
package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

func init() {
	options := []string{"queue_type", "heartbeat", "auth"}
	driver.Register("amqp", driver.Scheme{Options: options, Port: 5672, Open: open})
	driver.Register("amqps", driver.Scheme{Options: options, Port: 5671, TLS: true, Open: open})
}

const (
	quorum  = "quorum"
	classic = "classic"

	// maxShort is the longest name, routing key or text property in AMQP.
	maxShort = 255
)

// settings are a URL's meaning to this driver.
type settings struct {
	*driver.Config
	vhost     string
	queueType string
	heartbeat time.Duration
	external  bool // log in by client certificate
}

func readSettings(cfg *driver.Config) (*settings, error) {
	s := &settings{
		Config:    cfg,
		vhost:     strings.TrimPrefix(cfg.Path, "/"),
		queueType: cfg.Choice("queue_type", quorum, classic),
		heartbeat: cfg.Duration("heartbeat", 10*time.Second, time.Second),
		external:  cfg.Choice("auth", "plain", "external") == "external",
	}
	if s.vhost == "" {
		s.vhost = "/"
	}
	switch {
	case cfg.Err() != nil:
		return nil, cfg.Err()
	case len(s.vhost) > maxShort:
		return nil, fmt.Errorf("%w URL: a virtual host has at most %d bytes", driver.ErrInvalid, maxShort)
	case s.heartbeat > time.Hour:
		return nil, fmt.Errorf("%w URL: option heartbeat must be at most 1h", driver.ErrInvalid)
	case s.external && (cfg.TLS == nil || len(cfg.TLS.Certificates) == 0 && cfg.TLS.GetClientCertificate == nil):
		return nil, fmt.Errorf("%w URL: auth=external needs a client certificate; set tls_cert and tls_key", driver.ErrInvalid)
	}
	return s, nil
}

// rabbit is the driver. Under a resource alarm RabbitMQ stops reading from any
// connection that publishes, so all that does not publish has one of its own,
// and consumers can still drain the backlog that caused the alarm.
type rabbit struct {
	*settings
	names      driver.Naming
	consuming  *connections
	publishing *connections
	publishers *publishers
	catalog    *catalog
	peeking    chan struct{} // a lock: two peeks would hide messages from each other
}

func newRabbit(s *settings) *rabbit {
	r := &rabbit{
		settings: s,
		names: driver.Naming{Namespace: s.Namespace, Max: maxShort, Keeps: func(name string) bool {
			return !strings.HasPrefix(name, "amq.")
		}},
		consuming:  newConnections(s, "consume"),
		publishing: newConnections(s, "publish"),
		peeking:    make(chan struct{}, 1),
	}
	r.publishers = newPublishers(r.publishing)
	r.catalog = newCatalog(r)
	return r
}

func open(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	s, err := readSettings(cfg)
	if err != nil {
		return nil, err
	}
	r := newRabbit(s)
	if _, err := r.consuming.nth(0).Get(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *rabbit) Traits() driver.Traits { return driver.Traits{Overlap: true, Delete: true} }

func (r *rabbit) Seek(context.Context, driver.Source, driver.Spec, driver.Position) error {
	return fmt.Errorf("rabbitmq: replay: %w", errors.ErrUnsupported)
}

func (r *rabbit) Ping(ctx context.Context) error {
	if c, ok := r.publishing.nth(0).Current(); ok {
		if a := c.alarm.Load(); a != nil {
			return a.err
		}
	}
	return r.consuming.do(ctx, func(*amqp.Channel) error { return nil })
}

func (r *rabbit) Close(ctx context.Context) error {
	return errors.Join(r.publishing.close(ctx), r.consuming.close(ctx))
}
