package outbox

import (
	"time"

	"github.com/ferry/ferry/core"
)

// Option configures [New]. A zero or negative duration keeps the default.
type Option func(*settings)

type settings struct {
	middleware                         []core.PublishMiddleware
	pollInterval, lease, retryInterval time.Duration
}

func newSettings(opts []Option) settings {
	s := settings{pollInterval: 50 * time.Millisecond, lease: 10 * time.Second, retryInterval: 30 * time.Second}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

func setDuration(setting *time.Duration, d time.Duration) {
	if d > 0 {
		*setting = max(d, time.Millisecond)
	}
}

// WithPublishMiddleware wraps the publishers of [Outbox.In], where the caller's
// context is at hand, as tracing needs. The bus's own middleware runs later, in
// the relay.
func WithPublishMiddleware(mws ...core.PublishMiddleware) Option {
	return func(s *settings) { s.middleware = append(s.middleware, mws...) }
}

// WithPollInterval sets how often an idle relay looks for the commits of other
// processes: every 50 ms by default.
func WithPollInterval(d time.Duration) Option {
	return func(s *settings) { setDuration(&s.pollInterval, d) }
}

// WithLease sets how long a relay that died or stalled keeps the others waiting:
// 10 s by default. Give all relays the same.
func WithLease(d time.Duration) Option { return func(s *settings) { setDuration(&s.lease, d) } }

// WithRetryInterval sets how often refused messages are tried again: every 30 s
// by default.
func WithRetryInterval(d time.Duration) Option {
	return func(s *settings) { setDuration(&s.retryInterval, d) }
}
