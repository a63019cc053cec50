package workload

import (
	"context"
	"database/sql"
	"log/slog"
	"path/filepath"

	_ "modernc.org/sqlite" // The inbox's database.

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/chaos/history"
	"github.com/ferry/ferry/middleware/outbox"
)

// openDatabase does not ask for fsync, since only processes die.
func openDatabase(folder string) (*sql.DB, error) {
	return sql.Open("sqlite", filepath.Join(folder, "payments.db")+"?_pragma=busy_timeout(2000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)")
}

// paymentHandler writes a row behind the inbox, and then lets decide commit it or roll it back.
// The table has no constraint, so that a second effect would show.
func paymentHandler(ctx context.Context, db *sql.DB, log *slog.Logger, decide core.Handler) (core.Handler, error) {
	if _, err := db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS effects (body BLOB)`); err != nil {
		return nil, err
	}
	inbox, err := outbox.NewInbox(ctx, outbox.SQLite(db), outbox.WithLogger(log))
	if err != nil {
		return nil, err
	}
	return inbox.Handler(func(ctx context.Context, tx *sql.Tx, m *core.Message) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1)`, m.Body); err != nil {
			return err
		}
		return decide(ctx, m)
	}), nil
}

// Effects returns an event for each row that the handlers of payments committed.
func Effects(ctx context.Context, folder string) ([]history.Event, error) {
	db, err := openDatabase(folder)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, `SELECT body FROM effects`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var events []history.Event
	for rows.Next() {
		var body []byte
		if err := rows.Scan(&body); err != nil {
			return nil, err
		}
		events = append(events, history.Event{Kind: history.Effect, Source: history.Payments, ID: idOf(body)})
	}
	return events, rows.Err()
}
