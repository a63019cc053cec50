package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/builtin/file"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/middleware/outbox"
	"github.com/ferry/ferry/middleware/outbox/crashtest"
	"github.com/ferry/ferry/middleware/outbox/outboxtest"
)

func TestMain(m *testing.M) {
	crashtest.Main(openSQLite)
	goleak.VerifyTestMain(m)
}

func openSQLite(path string) (*sql.DB, outbox.Database[*sql.Tx], error) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
	return db, outbox.SQLite(db), err
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "test.db") }

func TestKills(t *testing.T) { crashtest.Run(t, openSQLite, newPath) }

func TestConformance(t *testing.T) {
	for name, target := range map[string]conformance.Target{
		"mem":  {URL: "mem://outbox", Extra: outboxtest.DatabaseCases(outboxtest.SQLite)},
		"file": {URL: "file:" + t.TempDir(), Extra: outboxtest.Cases()},
	} {
		t.Run(name, func(t *testing.T) {
			report := must(conformance.Run(t.Context(), target, conformance.RunOptions{Match: regexp.MustCompile("^(outbox|inbox)/")}))
			if len(report.With(conformance.Passed)) != len(target.Extra) {
				t.Errorf("of %d cases, these failed: %+v", len(target.Extra), report.With(conformance.Failed))
			}
		})
	}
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

var quiet = slog.New(slog.DiscardHandler)

func setUp(t *testing.T, opts ...core.Option) (*sql.DB, *core.Bus) {
	db, _, err := openSQLite(newPath(t))
	check(err)
	bus := must(core.Open(t.Context(), "mem://", append(opts, core.WithLogger(quiet))...))
	t.Cleanup(func() { check(errors.Join(bus.Close(context.Background()), db.Close())) })
	return db, bus
}

func commit(db *sql.DB, box *outbox.Outbox[*sql.Tx], to core.Destination, msgs ...*core.Message) {
	tx := must(db.Begin())
	check(box.In(tx).Publish(context.Background(), to, msgs...))
	check(tx.Commit())
}

// startRelay runs a relay until the returned function is called.
func startRelay(ctx context.Context, box *outbox.Outbox[*sql.Tx]) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- box.Relay(ctx) }()
	return func() {
		cancel()
		check(<-stopped)
	}
}

func receive(sub *core.Subscription) *core.Message {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	d := must(sub.Receive(ctx))
	defer d.Ack()
	return d.Clone()
}

func TestLinksNoDatabaseDriver(t *testing.T) {
	deps := must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../dedup/sqlstore").Output())
	if found := regexp.MustCompile(`.*(pgx|sqlite|redis).*`).Find(deps); found != nil {
		t.Errorf("a program that uses database/sql links %s", found)
	}
}

func TestBadSetUp(t *testing.T) {
	db, bus := setUp(t)
	impatient := must(sql.Open("sqlite", newPath(t)))
	defer impatient.Close()
	failure := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"bus is nil":      failure(outbox.New(t.Context(), outbox.SQLite(db), nil)),
		"database is nil": failure(outbox.New(t.Context(), outbox.SQLite(nil), bus)),
		"busy_timeout":    failure(outbox.NewInbox(t.Context(), outbox.SQLite(impatient))),
		"limit":           failure(must(outbox.New(t.Context(), outbox.SQLite(db), bus)).Refused(t.Context(), 0)),
	} {
		if !errors.Is(err, core.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid that mentions %q", err, want)
		}
	}
}

func TestExportedSchemaIsEnough(t *testing.T) {
	db, bus := setUp(t)
	db.SetMaxOpenConns(1)
	must(db.Exec(outbox.SQLiteSchema() + outbox.SQLiteSchema() + "PRAGMA query_only = true"))
	box := must(outbox.New(t.Context(), outbox.SQLite(db), bus))
	must(outbox.NewInbox(t.Context(), outbox.SQLite(db)))
	must(db.Exec("PRAGMA query_only = false"))
	commit(db, box, core.Queue("q"), &core.Message{})
	if stats := must(box.Stats(t.Context())); stats.Pending != 1 {
		t.Errorf("stats are %+v", stats)
	}
}

func TestEveryKindOfDestination(t *testing.T) {
	db, bus := setUp(t)
	box := must(outbox.New(t.Context(), outbox.SQLite(db), bus, outbox.WithPollInterval(time.Hour)))
	defer startRelay(core.WithCorrelationID(t.Context(), "the relay's"), box)()
	queue, topic := core.Queue("q"), core.Topic("t")
	replies := must(bus.Subscribe(t.Context(), core.Inbox()))
	for to, sub := range map[core.Destination]*core.Subscription{
		queue:                                must(bus.Subscribe(t.Context(), queue.WithPriorities())),
		topic:                                must(bus.Subscribe(t.Context(), topic.Group("g"))),
		core.DeadLetters(topic.Group("g")):   must(bus.Subscribe(t.Context(), core.DeadLetters(topic.Group("g")))),
		core.ReplyTo(replies.ReplyAddress()): replies,
	} {
		sent := &core.Message{ID: core.NameOf(to)}
		if to == queue {
			sent.Priority = core.High
		}
		commit(db, box, to, sent)
		if got := receive(sub); got.ID != sent.ID || got.Priority != sent.Priority || got.CorrelationID != "" {
			t.Errorf("received %+v, want %+v", got, sent)
		}
	}
	for _, to := range []core.Destination{core.ReplyTo("a:b \x00\xff%zz live:"), core.AttachQueue("a:b %"), core.AttachTopic("live:x")} {
		if back, err := core.ParseDestination(core.NameOf(to)); back != to {
			t.Errorf("%q is stored as one that reads %q (%v)", to, back, err)
		}
	}
}

func TestRowsThatTheBusWillNotTakeAreParked(t *testing.T) {
	db, bus := setUp(t, core.WithPublishMiddleware(func(next core.PublishFunc) core.PublishFunc {
		return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			for _, m := range msgs {
				if m.ID == "vetoed" {
					return errors.New("against policy")
				}
			}
			return next(ctx, to, msgs...)
		}
	}))
	box := must(outbox.New(t.Context(), outbox.SQLite(db), bus))
	commit(db, box, core.Queue("q"), &core.Message{ID: "damaged"}, &core.Message{ID: "vetoed"}, &core.Message{ID: "good"})
	must(db.Exec(`UPDATE ferry_outbox SET envelope = x'00' WHERE seq = 1`))
	stop := startRelay(t.Context(), box)
	if got := receive(must(bus.Subscribe(t.Context(), core.Queue("q")))); got.ID != "good" {
		t.Errorf("received %q", got.ID)
	}
	stop()
	refused := must(box.Refused(t.Context(), 10))
	if len(refused) != 2 || !strings.Contains(refused[0].Reason, "damaged") || refused[1].Reason != "against policy" {
		t.Errorf("refused are %+v", refused)
	}
}

// awayDriver fails every send while away is set.
type awayDriver struct {
	driver.Driver
	away *atomic.Bool
}

func (d awayDriver) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	if d.away.Load() {
		return errors.New("connection reset")
	}
	return d.Driver.Send(ctx, to, spec, records)
}

func TestRowsWaitOutABrokerThatIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, _ := setUp(t)
		var away atomic.Bool
		bus := must(core.Open(t.Context(), "mem://", core.WithLogger(quiet),
			core.WithDriverWrapper(func(d driver.Driver) driver.Driver { return awayDriver{d, &away} })))
		defer bus.Close(t.Context())
		box := must(outbox.New(t.Context(), outbox.SQLite(db), bus, outbox.WithPollInterval(time.Second)))
		sub := must(bus.Subscribe(t.Context(), core.Queue("q")))
		away.Store(true)
		commit(db, box, core.Queue("q"), &core.Message{ID: "1", Key: "k"}, &core.Message{ID: "2", Key: "k"})
		defer startRelay(t.Context(), box)()

		time.Sleep(3 * time.Minute) // The bus gives up after one.
		if stats := must(box.Stats(t.Context())); stats != (outbox.Stats{Pending: 2}) {
			t.Errorf("stats are %+v", stats)
		}
		away.Store(false)
		if got := receive(sub).ID + receive(sub).ID; got != "12" {
			t.Errorf("received %q", got)
		}
	})
}

func TestClosedBusEndsTheRelayAndKeepsTheRow(t *testing.T) {
	db, bus := setUp(t)
	box := must(outbox.New(t.Context(), outbox.SQLite(db), bus))
	check(bus.Close(t.Context()))
	commit(db, box, core.Queue("q"), &core.Message{})
	if err := box.Relay(t.Context()); !errors.Is(err, core.ErrClosed) {
		t.Errorf("Relay = %v", err)
	}
	if stats := must(box.Stats(t.Context())); stats != (outbox.Stats{Pending: 1}) {
		t.Errorf("stats are %+v", stats)
	}
}

func TestInboxOutcomes(t *testing.T) {
	db, _ := setUp(t)
	handled, dropped := 0, 0
	inbox := must(outbox.NewInbox(t.Context(), outbox.SQLite(db), outbox.WithLogger(quiet), outbox.WithScope("shared"),
		outbox.WithKey(func(m *core.Message) string { return m.Subject }), outbox.OnDuplicate(func(*core.Message) { dropped++ })))
	handler := inbox.Handler(func(_ context.Context, tx *sql.Tx, m *core.Message) error {
		if handled++; m.Subject == "rolls back" {
			return tx.Rollback()
		}
		return nil
	})
	handle := func(subject string) error {
		return handler(t.Context(), &core.Message{ID: core.NewID(), Subject: subject})
	}

	if err := errors.Join(handle("a"), handle("a")); err != nil || handled != 1 || dropped != 1 {
		t.Errorf("handled %d and dropped %d copies: %v", handled, dropped, err)
	}
	if err := handle(""); !core.IsPermanent(err) {
		t.Errorf("no ID gave %v", err)
	}
	if err := handle("rolls back"); !core.Retryable(err) {
		t.Errorf("a failed commit gave %v", err)
	}
	check(db.Close())
	if err := handle("b"); !core.IsPostponed(err) || handled != 2 {
		t.Errorf("a failing database gave %v, with %d handled", err, handled)
	}
}
