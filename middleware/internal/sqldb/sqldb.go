// Package sqldb is the little that the outbox, the inbox and the SQL dedup store
// need of a database, whichever client library reaches it.
package sqldb

import "context"

// Conn runs statements that [Dialect.SQL] has prepared, on a pool or in a transaction.
type Conn interface {
	// Exec returns the number of rows that it changed.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Query calls visit for each row.
	Query(ctx context.Context, visit func(Row) error, query string, args ...any) error
}

// Row is one row of a result.
type Row interface {
	Scan(into ...any) error
}

// Into is a visitor for a result of one row.
func Into(targets ...any) func(Row) error {
	return func(r Row) error { return r.Scan(targets...) }
}

// Client is a library's pool, whose transactions have the type Tx.
type Client[Tx any] interface {
	Conn
	In(Tx) Conn
	// Transact commits if work returns nil, and rolls back if it fails or panics.
	Transact(ctx context.Context, work func(Tx) error) error
}

// DB is a pool and its dialect. It has no exported field, so that a type defined
// from it is opaque.
type DB[Tx any] struct {
	client  Client[Tx]
	dialect *Dialect
}

// New returns the database behind a client.
func New[Tx any](client Client[Tx], dialect *Dialect) DB[Tx] { return DB[Tx]{client, dialect} }

// Client returns the pool.
func (db DB[Tx]) Client() Client[Tx] { return db.client }

// Dialect returns the database's dialect.
func (db DB[Tx]) Dialect() *Dialect { return db.dialect }
