package outbox

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ferry/ferry/core"
)

// InboxOption configures [NewInbox]. A zero or negative value keeps the default.
type InboxOption func(*inboxSettings)

type inboxSettings struct {
	retention   time.Duration
	key         func(*core.Message) string
	scope       string
	onDuplicate func(*core.Message)
	logger      *slog.Logger
}

func newInboxSettings(opts []InboxOption) inboxSettings {
	s := inboxSettings{retention: 7 * 24 * time.Hour}
	for _, opt := range opts {
		opt(&s)
	}
	s.logger = cmp.Or(s.logger, slog.Default())
	if s.key == nil {
		s.key = func(m *core.Message) string { return m.ID }
	}
	if s.onDuplicate == nil {
		s.onDuplicate = func(*core.Message) {}
	}
	return s
}

// WithRetention sets how long a handled message is remembered at least: a week by
// default. A copy that comes later may have its effect again.
func WithRetention(d time.Duration) InboxOption {
	return func(s *inboxSettings) { setDuration(&s.retention, d) }
}

// WithKey identifies a message by something other than its ID.
func WithKey(key func(*core.Message) string) InboxOption {
	return func(s *inboxSettings) { s.key = key }
}

// WithScope replaces the source's name as the scope of IDs. Routes with one scope
// and one database handle a message once between them.
func WithScope(scope string) InboxOption { return func(s *inboxSettings) { s.scope = scope } }

// OnDuplicate calls f, perhaps concurrently, for each message that is dropped.
func OnDuplicate(f func(*core.Message)) InboxOption {
	return func(s *inboxSettings) { s.onDuplicate = f }
}

// WithLogger sets where the database's failures are logged: [slog.Default] by default.
func WithLogger(logger *slog.Logger) InboxOption {
	return func(s *inboxSettings) { s.logger = logger }
}
