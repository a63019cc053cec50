package dedup

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ferry/ferry/core"
)

// Option configures [New]. A zero or negative value keeps the default.
type Option func(*settings)

type settings struct {
	lease, retention, recheck time.Duration
	key                       func(*core.Message) string
	scope                     string
	onDuplicate               func(*core.Message)
	logger                    *slog.Logger
}

func newSettings(opts []Option) settings {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	s.lease = durationOr(s.lease, 30*time.Second)
	s.retention = durationOr(s.retention, 24*time.Hour)
	s.recheck = durationOr(s.recheck, time.Second)
	s.logger = cmp.Or(s.logger, slog.Default())
	if s.key == nil {
		s.key = func(m *core.Message) string { return m.ID }
	}
	return s
}

func durationOr(d, fallback time.Duration) time.Duration {
	if d <= 0 {
		return fallback
	}
	return max(d, time.Millisecond)
}

// WithRetention sets how long a handled message is remembered: a day by default.
func WithRetention(d time.Duration) Option { return func(s *settings) { s.retention = d } }

// WithLease sets how long a claim outlives a process that died holding it: 30 s
// by default. It does not limit a handler, whose lease is renewed.
func WithLease(d time.Duration) Option { return func(s *settings) { s.lease = d } }

// WithRecheck sets how long a message is postponed while a copy is being handled
// or the store is failing: 1 s by default.
func WithRecheck(d time.Duration) Option { return func(s *settings) { s.recheck = d } }

// WithKey identifies a message by something other than its ID. A message for
// which key returns "" is always handled.
func WithKey(key func(*core.Message) string) Option { return func(s *settings) { s.key = key } }

// WithScope replaces the source's name as the scope of keys. Routes with one
// scope and one store handle a message once between them.
func WithScope(scope string) Option { return func(s *settings) { s.scope = scope } }

// OnDuplicate calls f, perhaps concurrently, for each message that is dropped.
func OnDuplicate(f func(*core.Message)) Option { return func(s *settings) { s.onDuplicate = f } }

// WithLogger sets where the store's failures are logged: [slog.Default] by default.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }
