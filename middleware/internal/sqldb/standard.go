package sqldb

import (
	"context"
	"database/sql"
)

// Standard returns the database behind a pool of database/sql.
func Standard(db *sql.DB, dialect *Dialect) DB[*sql.Tx] {
	if db == nil {
		return DB[*sql.Tx]{}
	}
	return New[*sql.Tx](standardPool{standardConn{db}, db}, dialect)
}

type standardPool struct {
	standardConn
	db *sql.DB
}

func (standardPool) In(tx *sql.Tx) Conn { return standardConn{tx} }

func (p standardPool) Transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := p.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type standardConn struct {
	conn interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (c standardConn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := c.conn.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c standardConn) Query(ctx context.Context, visit func(Row) error, query string, args ...any) error {
	rows, err := c.conn.QueryContext(ctx, query, args...)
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
