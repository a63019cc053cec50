package stores

import (
	"context"
	"crypto/rand"
	"database/sql"
	"os"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/suite"
	"github.com/ferry/ferry/middleware/outbox"
	"github.com/ferry/ferry/middleware/outbox/crashtest"
)

var postgres = suite.New(brokers.Postgres)

func TestMain(m *testing.M) {
	crashtest.Main(openPostgres)
	os.Exit(postgres.Main(m))
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func openPostgres(dsn string) (*sql.DB, outbox.Database[*sql.Tx], error) {
	db, err := sql.Open("pgx", dsn)
	return db, outbox.Postgres(db), err
}

// newSchema returns the URL of an empty schema on the server.
func newSchema(ctx context.Context, server string) string {
	db := must(sql.Open("pgx", server))
	defer db.Close()
	name := "test_" + strings.ToLower(rand.Text())
	must(db.ExecContext(ctx, "CREATE SCHEMA "+name))
	return server + "&search_path=" + name
}

func newDSN(t *testing.T) string { return newSchema(t.Context(), postgres.Broker(t).URL) }

func connect(t *testing.T, dsn string) *sql.DB {
	db := must(sql.Open("pgx", dsn))
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { check(db.Close()) })
	return db
}
