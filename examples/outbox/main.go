// Command outbox moves money between two accounts by way of a queue, exactly once.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/middleware/outbox"
)

const credits = core.Queue("credits")

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "ferry-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	db, err := sql.Open("sqlite", filepath.Join(folder, "bank.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, `CREATE TABLE bank (alice INTEGER, bob INTEGER); INSERT INTO bank VALUES (100, 0)`); err != nil {
		return err
	}

	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer bus.Close(ctx)
	box, err := outbox.New(ctx, outbox.SQLite(db), bus)
	if err != nil {
		return err
	}
	sawCopy := make(chan struct{})
	inbox, err := outbox.NewInbox(ctx, outbox.SQLite(db), outbox.OnDuplicate(func(m *core.Message) {
		fmt.Println("dropped a copy of", m.ID)
		close(sawCopy)
	}))
	if err != nil {
		return err
	}

	router := core.NewRouter(bus)
	router.Handle(credits, inbox.Handler(func(ctx context.Context, tx *sql.Tx, m *core.Message) error {
		_, err := tx.ExecContext(ctx, `UPDATE bank SET bob = bob + ?`, string(m.Body))
		return err
	}))
	serving, stop := context.WithCancel(ctx)
	defer stop()
	services, serving := errgroup.WithContext(serving)
	services.Go(func() error { return box.Relay(serving) })
	services.Go(func() error { return router.Run(serving) })
	services.Go(func() error {
		defer stop()
		transfer := &core.Message{ID: "transfer-1", Key: "bob", Body: []byte("30")}
		// The second publish stands for a relay that died before it deleted the row.
		if err := errors.Join(debit(ctx, db, box, transfer), bus.Publish(ctx, credits, transfer)); err != nil {
			return err
		}
		select {
		case <-sawCopy:
		case <-serving.Done():
		}
		return nil
	})
	if err := services.Wait(); err != nil {
		return err
	}

	var alice, bob int
	if err := db.QueryRowContext(ctx, `SELECT alice, bob FROM bank`).Scan(&alice, &bob); err != nil {
		return err
	}
	fmt.Printf("alice has %d, and bob has %d\n", alice, bob)
	return nil
}

// debit takes the money and sends the message, or does neither.
func debit(ctx context.Context, db *sql.DB, box *outbox.Outbox[*sql.Tx], transfer *core.Message) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, `UPDATE bank SET alice = alice - ?`, string(transfer.Body)); err != nil {
		return err
	}
	if err := box.In(tx).Publish(ctx, credits, transfer); err != nil {
		return err
	}
	return tx.Commit()
}
