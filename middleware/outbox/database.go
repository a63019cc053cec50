package outbox

import (
	"database/sql"

	"github.com/ferry/ferry/middleware/internal/sqldb"
)

// Database is a connection pool whose transactions have the type Tx. It comes
// from [Postgres], [SQLite] or package pgxdb, and the caller still owns the pool.
type Database[Tx any] sqldb.DB[Tx]

// Postgres is a PostgreSQL database behind database/sql. The tables are in the
// first schema of the connections' search_path.
func Postgres(db *sql.DB) Database[*sql.Tx] {
	return Database[*sql.Tx](sqldb.Standard(db, sqldb.Postgres))
}

// SQLite is a database of SQLite 3.42 or later, whose connections have a busy timeout.
func SQLite(db *sql.DB) Database[*sql.Tx] {
	return Database[*sql.Tx](sqldb.Standard(db, sqldb.SQLite))
}
