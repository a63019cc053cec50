package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/ferry/ferry/core"
)

// Logging logs each call of the handler: a success or a postponement at Info, a
// failure or a panic at Warn. It leaves out the key, headers and body, which may
// hold secrets. A nil logger means [slog.Default].
func Logging(logger *slog.Logger) core.Middleware {
	logger = cmp.Or(logger, slog.Default())
	return func(next core.Handler) core.Handler {
		next = core.Recover(next)
		return func(ctx context.Context, m *core.Message) error {
			start := time.Now()
			err := next(ctx, m)

			level, text := slog.LevelInfo, "message handled"
			if core.IsPostponed(err) {
				text = "message postponed"
			} else if err != nil {
				level, text = slog.LevelWarn, "message failed"
			}
			if !logger.Enabled(ctx, level) {
				return err
			}
			attrs := append(make([]slog.Attr, 0, 7),
				slog.String("id", m.ID), slog.String("subject", m.Subject), slog.String("correlation_id", m.CorrelationID),
				slog.Int("attempt", m.Attempt), slog.Duration("took", time.Since(start)))
			if source := core.SourceFrom(ctx); source != nil {
				attrs = append(attrs, slog.String("source", core.NameOf(source)))
			}
			if err != nil {
				attrs = append(attrs, slog.String("error", err.Error()))
			}
			logger.LogAttrs(ctx, level, text, attrs...)
			return err
		}
	}
}
