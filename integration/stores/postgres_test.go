package stores

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/deduptest"
	"github.com/ferry/ferry/middleware/dedup/sqlstore"
	"github.com/ferry/ferry/middleware/outbox"
	"github.com/ferry/ferry/middleware/outbox/crashtest"
	"github.com/ferry/ferry/middleware/outbox/outboxtest"
	"github.com/ferry/ferry/middleware/outbox/pgxdb"
)

const events = core.Queue("events")

func TestKills(t *testing.T) { crashtest.Run(t, openPostgres, newDSN) }

func TestPostgresCases(t *testing.T) {
	server := postgres.Broker(t).URL
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for client, cases := range map[string][]conformance.Case{
		"sql": outboxtest.DatabaseCases(func(t *conformance.T) outbox.Database[*sql.Tx] {
			db := must(sql.Open("pgx", newSchema(t.Context(), server)))
			t.Cleanup(func() { t.Must(db.Close()) })
			return outbox.Postgres(db)
		}),
		"pgx": outboxtest.DatabaseCases(func(t *conformance.T) outbox.Database[pgx.Tx] {
			pool := must(pgxpool.New(t.Context(), newSchema(t.Context(), server)))
			t.Cleanup(pool.Close)
			return pgxdb.New(pool)
		}),
	} {
		t.Run(client, func(t *testing.T) {
			target := conformance.Target{URL: "mem://" + client, Extra: cases}
			report := must(conformance.Run(t.Context(), target, conformance.RunOptions{Match: regexp.MustCompile("^(outbox|inbox)/")}))
			if len(report.With(conformance.Passed)) != len(cases) {
				t.Errorf("of %d cases, these failed: %+v", len(cases), report.With(conformance.Failed))
			}
		})
	}
}

// rig is an outbox on PostgreSQL, and a subscriber to what it relays.
type rig struct {
	*testing.T
	ctx context.Context
	db  *sql.DB
	box *outbox.Outbox[*sql.Tx]
	sub *core.Subscription
}

func newRig(t *testing.T, dsn string) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	db, bus := connect(t, dsn), must(core.Open(ctx, "mem://"))
	t.Cleanup(func() { check(bus.Close(context.Background())) })
	return &rig{t, ctx, db, must(outbox.New(ctx, outbox.Postgres(db), bus)), must(bus.Subscribe(ctx, events))}
}

func (r *rig) relay() {
	stopped := make(chan error)
	go func() { stopped <- r.box.Relay(r.ctx) }()
	r.Cleanup(func() { check(<-stopped) })
}

func (r *rig) begin(isolation sql.IsolationLevel, key string, ids ...string) *sql.Tx {
	tx := must(r.db.BeginTx(r.ctx, &sql.TxOptions{Isolation: isolation}))
	for _, id := range ids {
		check(r.box.In(tx).Publish(r.ctx, events, &core.Message{ID: id, Key: key}))
	}
	return tx
}

func (r *rig) expect(want ...string) {
	r.Helper()
	var got []string
	for range want {
		d, err := r.sub.Receive(r.ctx)
		if err != nil {
			r.Fatalf("received %q of %q: %v", got, want, err)
		}
		got = append(got, d.ID)
		d.Ack()
	}
	if !slices.Equal(got, want) {
		r.Fatalf("received %q, want %q", got, want)
	}
}

func TestLateCommitIsNotMissed(t *testing.T) {
	r := newRig(t, newDSN(t))
	r.relay()
	for _, key := range []string{"", "k"} {
		late := r.begin(sql.LevelDefault, key, "late")
		check(r.begin(sql.LevelDefault, key, "early").Commit())
		r.expect("early")
		check(late.Commit())
		r.expect("late")
	}
}

// Both transactions publish before they lock, and in the opposite order.
func TestKeyOrderIsCommitOrder(t *testing.T) {
	r := newRig(t, newDSN(t))
	must(r.db.Exec(`CREATE TABLE account AS SELECT 0 AS version`))
	second, first := r.begin(sql.LevelDefault, "k", "3", "4"), r.begin(sql.LevelDefault, "k", "1", "2")
	must(second.Exec(`SAVEPOINT s`))
	check(r.box.In(second).Publish(r.ctx, events, &core.Message{ID: "undone", Key: "k"}))
	must(second.Exec(`ROLLBACK TO s`))
	for _, tx := range []*sql.Tx{first, second} {
		must(tx.Exec(`UPDATE account SET version = version + 1`))
		check(tx.Commit())
	}
	check(r.begin(sql.LevelDefault, "k", "5").Commit())
	r.relay()
	r.expect("1", "2", "3", "4", "5")
}

func TestSerializableWritersDoNotConflict(t *testing.T) {
	r := newRig(t, newDSN(t))
	check(r.begin(sql.LevelDefault, "k", "0").Commit())
	must(r.db.Exec(`VACUUM ANALYZE ferry_outbox`)) // The planner now favours a scan.
	var open []*sql.Tx
	for i := range 4 {
		open = append(open, r.begin(sql.LevelSerializable, "k", strconv.Itoa(i+1)))
	}
	for _, tx := range open {
		// This does the work of a commit while the others are still open.
		if _, err := tx.Exec(`SET CONSTRAINTS ALL IMMEDIATE`); err != nil {
			t.Fatal(err)
		}
	}
	for _, tx := range open {
		if err := tx.Commit(); err != nil {
			t.Fatal(err)
		}
	}
}

// Plans are kept, and these are made while a scan is the cheapest way.
func TestRelayNeverScansTheTable(t *testing.T) {
	r := newRig(t, newDSN(t))
	r.db.SetMaxOpenConns(1)
	must(r.db.Exec(`ALTER TABLE ferry_outbox SET (autovacuum_enabled = false)`))
	check(r.begin(sql.LevelDefault, "k", "0").Commit())
	must(r.db.Exec(`ANALYZE ferry_outbox`))
	r.relay()
	r.expect("0")
	scans := func() (n int) {
		must(r.db.Exec(`SELECT pg_stat_force_next_flush()`))
		check(r.db.QueryRow(`SELECT pg_stat_get_numscans('ferry_outbox'::regclass)`).Scan(&n))
		return n
	}
	before := scans()
	for i := range 20 {
		check(r.begin(sql.LevelDefault, "k", strconv.Itoa(i)).Commit())
		r.expect(strconv.Itoa(i))
	}
	// The search for refused rows may scan, and runs twice a minute.
	if n := scans() - before; n > 4 {
		t.Errorf("relaying 20 messages scanned the table %d times", n)
	}
}

func TestExportedSchemaNeedsNoRightToCreate(t *testing.T) {
	dsn := newDSN(t)
	owner, script := connect(t, dsn), outbox.PostgresSchema()+sqlstore.PostgresSchema()
	must(owner.Exec(script + script))
	var name string
	check(owner.QueryRow(`SELECT current_schema()`).Scan(&name))
	must(owner.Exec(fmt.Sprintf(`CREATE ROLE %[1]s; GRANT USAGE ON SCHEMA %[1]s TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %[1]s TO %[1]s`, name)))

	r := newRig(t, dsn+"&role="+name)
	if _, err := r.db.Exec(`CREATE TABLE denied ()`); err == nil {
		t.Fatal("the role may create tables")
	}
	r.relay()
	check(r.begin(sql.LevelDefault, "k", "1").Commit())
	r.expect("1")
	must(outbox.NewInbox(r.ctx, outbox.Postgres(r.db)))
	must(must(sqlstore.NewPostgres(r.ctx, r.db)).Claim(r.ctx, dedup.Claim{}, time.Second))
}

func TestRelayOutlivesItsConnections(t *testing.T) {
	dsn := newDSN(t)
	r := newRig(t, dsn+"&application_name=doomed")
	r.relay()
	check(r.begin(sql.LevelDefault, "k", "before").Commit())
	r.expect("before")
	other := newRig(t, dsn)
	must(other.db.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'doomed'`))
	check(other.begin(sql.LevelDefault, "k", "after").Commit())
	r.expect("after")
}

func TestInboxCopyWaitsForTheOutcome(t *testing.T) {
	db := connect(t, newDSN(t)+"&application_name=copies")
	inbox := must(outbox.NewInbox(t.Context(), outbox.Postgres(db)))
	for _, outcome := range []error{nil, context.Canceled} {
		m, second, copyRan := &core.Message{ID: core.NewID()}, make(chan error, 1), false
		_ = inbox.Handler(func(context.Context, *sql.Tx, *core.Message) error {
			go func() {
				second <- inbox.Handler(func(context.Context, *sql.Tx, *core.Message) error {
					copyRan = true
					return nil
				})(t.Context(), m)
			}()
			for waiting := 0; waiting == 0 && len(second) == 0; time.Sleep(time.Millisecond) {
				check(db.QueryRow(`SELECT count(*) FROM pg_stat_activity WHERE application_name = 'copies' AND wait_event_type = 'Lock'`).Scan(&waiting))
			}
			return outcome
		})(t.Context(), m)
		if err := <-second; err != nil || copyRan != (outcome != nil) {
			t.Errorf("after outcome %v, the copy gave %v, and ran: %t", outcome, err, copyRan)
		}
	}
}

func TestPostgresStore(t *testing.T) {
	store := must(sqlstore.NewPostgres(t.Context(), connect(t, newDSN(t))))
	deduptest.Run(t, store)
	must(store.Claim(t.Context(), dedup.Claim{}, time.Millisecond))
	time.Sleep(5 * time.Millisecond)
	if n := must(store.Prune(t.Context())); n == 0 {
		t.Error("nothing was pruned")
	}
}
