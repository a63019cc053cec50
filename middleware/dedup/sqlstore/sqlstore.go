// Package sqlstore keeps dedup's keys in a table of PostgreSQL or SQLite, where
// several processes can share them.
package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/internal/digest"
	"github.com/ferry/ferry/middleware/internal/sqldb"
)

// Format is the version of the table. A newer one is refused with [errors.ErrUnsupported].
const Format = sqldb.Format

const claimsPerRenewal = 100

// A key is done if its token is NULL, and free once it has expired.
var schema = sqldb.Schema{Part: "dedup", Statements: []string{
	`CREATE TABLE IF NOT EXISTS ferry_dedup (
	digest     {bytes} PRIMARY KEY,
	token      BIGINT,
	expires_at BIGINT NOT NULL
)`,
	`CREATE INDEX IF NOT EXISTS ferry_dedup_expiry ON ferry_dedup (expires_at)`,
}}

// swapStatement sets a key to $3 for $4 ms if it is free or $2 holds it, and
// returns the token that it has afterwards.
const swapStatement = `INSERT INTO ferry_dedup AS d (digest, token, expires_at) VALUES ($1, $3, {now} + $4)
ON CONFLICT (digest) DO UPDATE SET
	token      = CASE WHEN d.token = $2 OR d.expires_at <= {now} THEN excluded.token ELSE d.token END,
	expires_at = CASE WHEN d.token = $2 OR d.expires_at <= {now} THEN excluded.expires_at ELSE d.expires_at END
RETURNING token`

// PostgresSchema returns the script that creates the table, for a migration tool.
// It may be run more than once.
func PostgresSchema() string { return schema.Script(sqldb.Postgres) }

// SQLiteSchema is [PostgresSchema] for SQLite.
func SQLiteSchema() string { return schema.Script(sqldb.SQLite) }

// Store is a [dedup.Store]. It deletes expired keys as it goes.
type Store struct {
	conn      sqldb.Conn
	dialect   *sqldb.Dialect
	statement string
	pruner    *sqldb.Pruner
}

var _ dedup.Store = (*Store)(nil)

// NewPostgres returns the store in the first schema of the connections'
// search_path, and creates its table if that is missing. For a pool of pgx, pass
// stdlib.OpenDBFromPool(pool).
func NewPostgres(ctx context.Context, db *sql.DB) (*Store, error) {
	return open(ctx, sqldb.Standard(db, sqldb.Postgres))
}

// NewSQLite is [NewPostgres] for SQLite 3.42 or later. The connections must have a
// busy timeout.
func NewSQLite(ctx context.Context, db *sql.DB) (*Store, error) {
	return open(ctx, sqldb.Standard(db, sqldb.SQLite))
}

func open(ctx context.Context, db sqldb.DB[*sql.Tx]) (*Store, error) {
	if err := db.Ensure(ctx, schema); err != nil {
		return nil, wrap(err)
	}
	conn, d := db.Client(), db.Dialect()
	return &Store{conn: conn, dialect: d, statement: d.SQL(swapStatement), pruner: sqldb.NewPruner(conn, d, "ferry_dedup")}, nil
}

// Claim implements [dedup.Store].
func (s *Store) Claim(ctx context.Context, c dedup.Claim, lease time.Duration) (dedup.State, error) {
	if err := s.pruner.KeepUp(ctx); err != nil {
		return 0, fmt.Errorf("sqlstore: prune: %w", err)
	}
	switch holder, err := s.swap(ctx, c, sql.NullInt64{Int64: c.Token, Valid: true}, lease); {
	case err != nil:
		return 0, err
	case !holder.Valid:
		return dedup.Done, nil
	case holder.Int64 == c.Token:
		return dedup.Claimed, nil
	}
	return dedup.Busy, nil
}

// Complete implements [dedup.Store].
func (s *Store) Complete(ctx context.Context, c dedup.Claim, retention time.Duration) error {
	holder, err := s.swap(ctx, c, sql.NullInt64{}, retention)
	if err == nil && holder.Valid {
		return dedup.ErrLeaseLost
	}
	return err
}

func (s *Store) swap(ctx context.Context, c dedup.Claim, to sql.NullInt64, d time.Duration) (holder sql.NullInt64, err error) {
	err = s.conn.Query(ctx, sqldb.Into(&holder), s.statement, digestOf(c), c.Token, to, d.Milliseconds())
	return holder, wrap(err)
}

// Renew implements [dedup.Store].
func (s *Store) Renew(ctx context.Context, claims []dedup.Claim, lease time.Duration) ([]bool, error) {
	held := make([]bool, 0, len(claims))
	for chunk := range slices.Chunk(claims, claimsPerRenewal) {
		holders, err := s.renew(ctx, chunk, lease)
		if err != nil {
			return nil, wrap(err)
		}
		for _, c := range chunk {
			token, ok := holders[string(digestOf(c))]
			held = append(held, ok && token == c.Token)
		}
	}
	return held, nil
}

// renew returns the token of each renewed key, by digest.
func (s *Store) renew(ctx context.Context, claims []dedup.Claim, lease time.Duration) (map[string]int64, error) {
	statement := s.dialect.SQL(`UPDATE ferry_dedup SET expires_at = {now} + $1
FROM (VALUES ` + sqldb.Repeat("(CAST($ AS {bytes}), CAST($ AS BIGINT))", len(claims), 2) + `) AS c
WHERE digest = c.column1 AND token = c.column2 RETURNING digest, token`)
	args := []any{lease.Milliseconds()}
	for _, c := range claims {
		args = append(args, digestOf(c), c.Token)
	}
	holders := make(map[string]int64, len(claims))
	err := s.conn.Query(ctx, func(r sqldb.Row) error {
		var key []byte
		var token int64
		err := r.Scan(&key, &token)
		holders[string(key)] = token
		return err
	}, statement, args...)
	return holders, err
}

// Release implements [dedup.Store].
func (s *Store) Release(ctx context.Context, c dedup.Claim) error {
	_, err := s.conn.Exec(ctx, s.dialect.SQL(`DELETE FROM ferry_dedup WHERE digest = $1 AND token = $2`), digestOf(c), c.Token)
	return wrap(err)
}

// Prune deletes the expired keys, and returns their number. Only a store that has
// fallen idle needs it.
func (s *Store) Prune(ctx context.Context) (int64, error) {
	n, err := s.pruner.All(ctx)
	return n, wrap(err)
}

func digestOf(c dedup.Claim) []byte { return digest.Of(c.Key.Scope, c.Key.ID) }

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlstore: %w", err)
}
