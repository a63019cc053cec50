// Package pgxdb runs the outbox and the inbox on transactions of pgx.
package pgxdb

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry/ferry/middleware/internal/sqldb"
	"github.com/ferry/ferry/middleware/outbox"
)

// New is the database behind a pool. The tables are in the first schema of its
// search_path, and are the same as those of [outbox.Postgres].
func New(pool *pgxpool.Pool) outbox.Database[pgx.Tx] {
	if pool == nil {
		return outbox.Database[pgx.Tx]{}
	}
	return outbox.Database[pgx.Tx](sqldb.New[pgx.Tx](client{conn{pool}, pool}, sqldb.Postgres))
}

type client struct {
	conn
	pool *pgxpool.Pool
}

func (client) In(tx pgx.Tx) sqldb.Conn { return conn{tx} }

func (c client) Transact(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, c.pool, work)
}

type conn struct {
	pgx interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

func (c conn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := c.pgx.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}

func (c conn) Query(ctx context.Context, visit func(sqldb.Row) error, query string, args ...any) error {
	rows, err := c.pgx.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
