package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/outbox"
)

func exampleSetUp() (db *sql.DB, bus *core.Bus, tearDown func()) {
	folder := must(os.MkdirTemp("", "example"))
	db = must(sql.Open("sqlite", filepath.Join(folder, "app.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"))
	bus = must(core.Open(context.Background(), "mem://", core.WithLogger(quiet)))
	return db, bus, func() {
		check(bus.Close(context.Background()))
		check(db.Close())
		check(os.RemoveAll(folder))
	}
}

func ExampleOutbox() {
	ctx := context.Background()
	db, bus, tearDown := exampleSetUp()
	defer tearDown()
	box := must(outbox.New(ctx, outbox.SQLite(db), bus))
	defer startRelay(ctx, box)() // go box.Relay(ctx)

	type order struct{ Item string }
	for _, item := range []string{"anvil", "bicycle"} {
		tx := must(db.BeginTx(ctx, nil))
		orders := core.TypedPublisher[order]{Publisher: box.In(tx), To: core.Queue("orders")}
		check(orders.Publish(ctx, order{item}))
		if item == "anvil" {
			check(tx.Rollback())
		} else {
			check(tx.Commit())
		}
	}

	fmt.Printf("%s\n", receive(must(bus.Subscribe(ctx, core.Queue("orders")))).Body)
	// Output: {"Item":"bicycle"}
}

func ExampleOutbox_Refused() {
	ctx := context.Background()
	db, bus, tearDown := exampleSetUp()
	defer tearDown()
	box := must(outbox.New(ctx, outbox.SQLite(db), bus))
	defer startRelay(ctx, box)()

	jobs := core.Queue("jobs")
	commit(db, box, jobs, &core.Message{ID: "urgent", Priority: core.High})
	for must(box.Stats(ctx)).Refused == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	for _, r := range must(box.Refused(ctx, 10)) {
		fmt.Printf("%s to %s: %s\n", r.Message.ID, r.To, r.Reason)
	}

	// Mend the cause and retry, or else Discard the row.
	sub := must(bus.Subscribe(ctx, jobs.WithPriorities()))
	check(box.Retry(ctx))
	fmt.Println("received", receive(sub).ID)
	// Output:
	// urgent to queue:jobs: ferry: invalid: High needs a queue that was declared WithPriorities
	// received urgent
}

func ExampleInbox() {
	ctx := context.Background()
	db, _, tearDown := exampleSetUp()
	defer tearDown()
	must(db.Exec(`CREATE TABLE accounts (balance INTEGER); INSERT INTO accounts VALUES (0)`))

	inbox := must(outbox.NewInbox(ctx, outbox.SQLite(db)))
	credit := inbox.Handler(func(ctx context.Context, tx *sql.Tx, m *core.Message) error {
		_, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + ?`, string(m.Body))
		return err
	})
	// A router would make these calls: router.Handle(source, credit).
	for _, id := range []string{"payment-1", "payment-1", "payment-2"} {
		check(credit(ctx, &core.Message{ID: id, Body: []byte("10")}))
	}

	var balance int
	check(db.QueryRow(`SELECT balance FROM accounts`).Scan(&balance))
	fmt.Println(balance)
	// Output: 20
}
