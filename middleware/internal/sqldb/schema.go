package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/core"
)

// Format is the version of every part's tables.
const Format = 1

const createFormats = `CREATE TABLE IF NOT EXISTS ferry_formats (
	part   TEXT PRIMARY KEY,
	format INTEGER NOT NULL
)`

// Schema is the tables of one part, such as the outbox.
type Schema struct {
	Part string
	// Statements may be repeated, and are templates for [Dialect.SQL].
	Statements []string
}

// all ends with the format, so that a schema counts only once it is whole.
func (s Schema) all(d *Dialect) []string {
	record := fmt.Sprintf(`INSERT INTO ferry_formats (part, format) VALUES ('%s', %d) ON CONFLICT DO NOTHING`, s.Part, Format)
	all := slices.Concat([]string{createFormats}, s.Statements, []string{record})
	for i, statement := range all {
		all[i] = d.SQL(statement)
	}
	return all
}

// Script is the schema for a migration tool.
func (s Schema) Script(d *Dialect) string { return strings.Join(s.all(d), ";\n\n") + ";\n" }

// Ensure creates a schema unless it exists, in which case it only reads.
func (db DB[Tx]) Ensure(ctx context.Context, s Schema) error {
	if db.client == nil {
		return fmt.Errorf("%w: the database is nil", core.ErrInvalid)
	}
	if err := db.requireBusyTimeout(ctx); err != nil {
		return err
	}
	exists, err := db.check(ctx, db.client, s)
	if err != nil || exists {
		return err
	}
	if db.dialect == Postgres {
		err = db.client.Transact(ctx, func(tx Tx) error { return db.createAlone(ctx, db.client.In(tx), s) })
	} else {
		// In a transaction that has read, SQLite would fail a write and not wait for its turn.
		err = execAll(ctx, db.client, s.all(db.dialect)...)
	}
	if err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	return nil
}

func (db DB[Tx]) requireBusyTimeout(ctx context.Context) error {
	if db.dialect != SQLite {
		return nil
	}
	var timeout int64
	if err := db.client.Query(ctx, Into(&timeout), `PRAGMA busy_timeout`); err != nil {
		return fmt.Errorf("reach SQLite: %w", err)
	}
	if timeout == 0 {
		return fmt.Errorf("%w: SQLite needs a busy timeout, or concurrent writers fail; with modernc.org/sqlite, add _pragma=busy_timeout(10000) to the file's URL", core.ErrInvalid)
	}
	return nil
}

func (db DB[Tx]) check(ctx context.Context, conn Conn, s Schema) (exists bool, err error) {
	var tables, format int64
	if err = conn.Query(ctx, Into(&tables), db.dialect.hasFormats); err == nil && tables > 0 {
		err = conn.Query(ctx, Into(&format), db.dialect.SQL(`SELECT format FROM ferry_formats WHERE part = $1`), s.Part)
	}
	switch {
	case err != nil:
		return false, fmt.Errorf("read the format of the tables: %w", err)
	case format > Format:
		return false, fmt.Errorf("the %s tables have format %d, and this version of Ferry knows only format %d; upgrade it: %w", s.Part, format, Format, errors.ErrUnsupported)
	}
	return format == Format, nil
}

// createAlone takes a lock first, because IF NOT EXISTS can race on PostgreSQL.
func (db DB[Tx]) createAlone(ctx context.Context, tx Conn, s Schema) error {
	const lock = `SELECT pg_advisory_xact_lock(439788663417)` // "ferry" in ASCII
	if err := execAll(ctx, tx, `SET TRANSACTION ISOLATION LEVEL READ COMMITTED`, lock, createFormats); err != nil {
		return err
	}
	if exists, err := db.check(ctx, tx, s); err != nil || exists {
		return err
	}
	return execAll(ctx, tx, s.all(db.dialect)...)
}

func execAll(ctx context.Context, conn Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
