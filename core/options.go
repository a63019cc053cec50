package core

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/ferry/ferry/core/driver"
)

// Option is a setting of [Open] that a URL cannot hold.
type Option func(*settings)

type settings struct {
	*driver.Config
	middleware []PublishMiddleware
	wrappers   []func(driver.Driver) driver.Driver
}

// WithLogger replaces [slog.Default].
func WithLogger(log *slog.Logger) Option {
	return func(s *settings) {
		if log != nil {
			s.Logger = log
		}
	}
}

// WithTLS turns TLS on, in place of the URL's tls options.
func WithTLS(cfg *tls.Config) Option {
	return func(s *settings) {
		if cfg != nil {
			s.TLS = cfg.Clone()
		}
	}
}

// WithCredentials replaces the URL's user and password, each unless it is empty.
// They need no escaping.
func WithCredentials(user, password string) Option {
	return func(s *settings) { s.User, s.Password = cmp.Or(user, s.User), cmp.Or(password, s.Password) }
}

// WithToken supplies a bearer token for each new connection, to a backend that
// takes one, such as Kafka with OAUTHBEARER.
func WithToken(token func(context.Context) (string, error)) Option {
	return func(s *settings) { s.Token = token }
}

// WithPublishMiddleware wraps every publish. The first is the outermost.
func WithPublishMiddleware(mws ...PublishMiddleware) Option {
	return func(s *settings) { s.middleware = append(s.middleware, mws...) }
}

// WithDriverWrapper puts a driver of the caller's between the engine and the
// backend, for tests that watch traffic or inject faults.
func WithDriverWrapper(wrap func(driver.Driver) driver.Driver) Option {
	return func(s *settings) { s.wrappers = append(s.wrappers, wrap) }
}
