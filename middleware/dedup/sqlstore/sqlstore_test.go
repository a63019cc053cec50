package sqlstore_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/deduptest"
	"github.com/ferry/ferry/middleware/dedup/sqlstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openSQLite(t *testing.T) *sql.DB {
	db := must(sql.Open("sqlite", filepath.Join(t.TempDir(), "test.db")+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"))
	t.Cleanup(func() { db.Close() })
	return db
}

func TestSQLite(t *testing.T) { deduptest.Run(t, must(sqlstore.NewSQLite(t.Context(), openSQLite(t)))) }

func TestPruning(t *testing.T) {
	db := openSQLite(t)
	store := must(sqlstore.NewSQLite(t.Context(), db))
	claim := func(id string, token int64, lease time.Duration) dedup.State {
		return must(store.Claim(t.Context(), dedup.Claim{Key: dedup.Key{ID: id}, Token: token}, lease))
	}
	claim("kept", 1, time.Hour)
	const many = 300
	for i := range many {
		claim(strconv.Itoa(i), 1, time.Millisecond)
	}
	var left int64
	if err := db.QueryRow(`SELECT count(*) FROM ferry_dedup`).Scan(&left); err != nil || left >= many {
		t.Errorf("%d keys are left, so claiming prunes none (%v)", left, err)
	}
	// More than one statement's worth.
	must(db.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO ferry_dedup SELECT randomblob(32), NULL, 0 FROM n`))
	time.Sleep(5 * time.Millisecond)
	if n := must(store.Prune(t.Context())); n != left-1+2000 {
		t.Errorf("pruned %d keys, want %d", n, left-1+2000)
	}
	if state := claim("kept", 2, time.Hour); state != dedup.Busy {
		t.Errorf("a held key is %v after pruning", state)
	}
}

func TestSchemaIsVersioned(t *testing.T) {
	db := openSQLite(t)
	must(db.Exec(sqlstore.SQLiteSchema() + sqlstore.SQLiteSchema()))
	must(sqlstore.NewSQLite(t.Context(), db))
	must(db.Exec(`UPDATE ferry_formats SET format = 2`))
	if _, err := sqlstore.NewSQLite(t.Context(), db); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a newer format gave %v", err)
	}
}
