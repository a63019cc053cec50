// Package brokers runs real message brokers and databases in containers, for
// tests, benchmarks and demos. Every port is published on 127.0.0.1 only.
//
// It uses the official images unless FERRY_IMAGES=standin selects the ones
// that "make images" builds. FERRY_IMAGE_KAFKA and the like name one image.
package brokers

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/testcontainers/testcontainers-go"
)

// The names that [Start] accepts.
const (
	Kafka    = "kafka"
	RabbitMQ = "rabbitmq"
	RocketMQ = "rocketmq"
	ActiveMQ = "activemq"
	Postgres = "postgres"
	Redis    = "redis"
)

// Names returns every name that [Start] accepts.
func Names() []string {
	return []string{Kafka, RabbitMQ, RocketMQ, ActiveMQ, Postgres, Redis}
}

// A User is an account on a broker. On RocketMQ it is an access key and its secret key.
type User struct{ Name, Password string }

// The accounts on every message broker. PostgreSQL has only Admin.
var (
	// Admin may do anything.
	Admin = User{"ferry", "ferry-secret"}
	// Limited may send and receive, but not create or delete topics, queues or exchanges.
	Limited = User{"limited", "limited-secret"}
)

// spec says how to run one kind of broker. Its files are in config/NAME.
type spec struct {
	image        string           // the official image
	clustered    bool             // config/cluster and config/NAME-cluster add to its files
	user         string           // runs the broker; empty for the image's own user
	url          url.URL          // all but the host
	ports        map[Endpoint]int // inside the container
	standardPort int              // on the host, for WithStandardPort
	ready        *regexp.Regexp   // logged once at each start

	// route puts b.Proxy in the path and sets the proxied endpoint. It is nil for databases.
	route func(b *Broker) error
	// prepare, if set, adjusts the ports before anything uses them.
	prepare func(b *Broker)
	// settle, if set, runs after each ready line, for a broker that logs it too early.
	settle func(ctx context.Context, b *Broker) error
	// provision, if set, runs once the broker is first ready.
	provision func(ctx context.Context, b *Broker) error
}

var specs = map[string]*spec{
	Kafka:    &kafkaSpec,
	RabbitMQ: &rabbitMQSpec,
	RocketMQ: &rocketMQSpec,
	ActiveMQ: &activeMQSpec,
	Postgres: &postgresSpec,
	Redis:    &redisSpec,
}

func lookup(name string) (*spec, error) {
	s, ok := specs[name]
	if !ok {
		return nil, fmt.Errorf("brokers: unknown broker %q, want one of %v", name, Names())
	}
	return s, nil
}

// A Broker is one running container.
type Broker struct {
	Name  string
	Image string

	// URL is the Ferry URL of the [Plain] endpoint, with full rights.
	URL string
	// ProxiedURL is like URL, but all traffic of its clients crosses Proxy.
	// It is empty, and Proxy is nil, for databases and under [WithoutProxy].
	ProxiedURL string
	Proxy      *Proxy

	// Certs are the certificates of the TLS endpoints.
	Certs *Certs

	spec      *spec
	opts      options
	ports     map[Endpoint]portPair
	container testcontainers.Container
}

// startTimeout leaves room for pulling an image on a busy machine.
const startTimeout = 5 * time.Minute

// Start runs the named broker and waits until it serves clients. The caller must close it.
func Start(ctx context.Context, name string, opts ...Option) (*Broker, error) {
	s, err := lookup(name)
	if err != nil {
		return nil, err
	}
	return launch(ctx, name, s, opts)
}

func launch(ctx context.Context, name string, s *spec, opts []Option) (*Broker, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	for attempt := 1; ; attempt++ {
		b := &Broker{Name: name, spec: s}
		for _, opt := range opts {
			opt(&b.opts)
		}
		err := b.start(ctx)
		if err == nil {
			return b, nil
		}
		err = errors.Join(err, b.Close())
		// Another process can take a port between our choosing and binding it.
		if attempt == 3 || !portTaken(err) {
			return nil, fmt.Errorf("brokers: start %s: %w", name, err)
		}
	}
}

func (b *Broker) start(ctx context.Context) (err error) {
	if b.Image, err = findImage(ctx, b.Name, b.spec.image); err != nil {
		return err
	}
	if b.Certs, err = newCerts(); err != nil {
		return err
	}
	if err := b.assignPorts(); err != nil {
		return err
	}
	if b.spec.prepare != nil {
		b.spec.prepare(b)
	}
	b.URL = b.urlOf(Plain)
	if b.spec.route != nil && !b.opts.NoProxy {
		b.Proxy = NewProxy()
		if err := b.spec.route(b); err != nil {
			return err
		}
		b.ProxiedURL = b.urlOf(proxied)
	}
	if err := b.createContainer(ctx); err != nil {
		return err
	}
	if err := b.boot(ctx); err != nil {
		return err
	}
	if b.spec.provision != nil {
		return b.spec.provision(ctx, b)
	}
	return nil
}

func (b *Broker) urlOf(e Endpoint) string {
	u := b.spec.url
	u.Host = b.Addr(e)
	return u.String()
}

// Kill ends the broker with SIGKILL and leaves it down until [Broker.Restart].
func (b *Broker) Kill(ctx context.Context) error {
	// The container's stop signal is SIGKILL.
	if err := b.container.Stop(ctx, nil); err != nil {
		return fmt.Errorf("brokers: kill %s: %w", b.Name, err)
	}
	return nil
}

// Restart kills the broker, starts it on the same ports and data, and waits until it is ready.
func (b *Broker) Restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := b.Kill(ctx); err != nil {
		return err
	}
	if err := b.boot(ctx); err != nil {
		return fmt.Errorf("brokers: restart %s: %w", b.Name, err)
	}
	return nil
}

// Close removes the container with its data, the proxy and the certificates.
func (b *Broker) Close() error {
	if b.Proxy != nil {
		b.Proxy.Close()
	}
	var errs []error
	if b.container != nil {
		// Not the caller's context: cleanup must run after that has ended.
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		errs = append(errs, testcontainers.TerminateContainer(b.container, testcontainers.StopContext(ctx)))
	}
	if b.Certs != nil {
		errs = append(errs, os.RemoveAll(b.Certs.dir))
	}
	return errors.Join(errs...)
}

// only guards the methods that suit one kind of broker.
func (b *Broker) only(name string) error {
	if b.Name != name {
		return fmt.Errorf("brokers: this needs %s, not %s", name, b.Name)
	}
	return nil
}
