package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Config is a parsed URL, with the settings that a URL cannot hold.
type Config struct {
	Scheme string
	// Hosts are "host:port" pairs. There is at least one if the scheme has a port.
	Hosts []string
	// Path is unescaped, and has its leading slash. If the scheme has no port,
	// it is all between "scheme:" or "scheme://" and the options.
	Path           string
	User, Password string

	Namespace string
	// Shards is the number for destinations that this process creates.
	Shards int
	// Verify is topology=verify: create nothing that lasts.
	Verify bool
	// MaxBody is the largest body, in bytes. With its fields and headers, in
	// wire form, a record is at most [MaxOverhead] larger.
	MaxBody int
	// PublishTimeout is how long the engine tries to get a message confirmed.
	PublishTimeout time.Duration
	// TLS is nil for plain connections. If its ServerName is empty, the driver
	// verifies the host that it dials.
	TLS *tls.Config
	// Token, if not nil, gives a bearer token for each new connection.
	Token  func(context.Context) (string, error)
	Logger *slog.Logger

	scheme  Scheme
	options map[string]string
	errs    []error
}

// MaxOverhead bounds what fields and headers add to a body on the wire.
const MaxOverhead = 32 << 10

// Open opens the driver that is registered for the scheme.
func (c *Config) Open(ctx context.Context) (Driver, error) { return c.scheme.Open(ctx, c) }

// Err reports the options that the getters found to be wrong. A driver reads
// all of its options, and checks Err before it dials.
func (c *Config) Err() error { return errors.Join(c.errs...) }

// reject does not show the value, which may be a misplaced secret.
func (c *Config) reject(name, want string) {
	c.errs = append(c.errs, fmt.Errorf("%w URL: option %s must be %s", ErrInvalid, name, want))
}

// Text returns an option as it was written, or "".
func (c *Config) Text(name string) string { return c.options[name] }

// Choice returns an option that must be one of choices. The first is the default.
func (c *Config) Choice(name string, choices ...string) string {
	text, set := c.options[name]
	if slices.Contains(choices, text) {
		return text
	}
	if set {
		c.reject(name, "one of "+strings.Join(choices, ", "))
	}
	return choices[0]
}

// Bool returns an option that is false by default.
func (c *Config) Bool(name string) bool { return c.Choice(name, "false", "true") == "true" }

// Int returns an option that must lie between least and most.
func (c *Config) Int(name string, fallback, least, most int) int {
	text, set := c.options[name]
	if !set {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		c.reject(name, fmt.Sprintf("a whole number from %d to %d", least, most))
		return fallback
	}
	return n
}

// Duration returns an option that must be at least least.
func (c *Config) Duration(name string, fallback, least time.Duration) time.Duration {
	text, set := c.options[name]
	if !set {
		return fallback
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < least {
		c.reject(name, fmt.Sprintf("a duration such as 30s, and at least %v", least))
		return fallback
	}
	return d
}
