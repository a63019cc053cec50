package crashtest

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/file" // The broker dies with the process too.
	"github.com/ferry/ferry/middleware/outbox"
)

const (
	credits, receipts core.Queue = "credits", "receipts"
	finished                     = "finished"
)

var bankSchema = []string{
	`CREATE TABLE accounts (name TEXT PRIMARY KEY, balance INTEGER NOT NULL)`,
	fmt.Sprintf(`INSERT INTO accounts VALUES ('payer', %d), ('payee', 0), ('receipts', 0)`, opening),
}

func duplicate(transfer int) string { return fmt.Sprint("dropped a copy of credit ", transfer) }

// A bank debits and publishes; credits in an inbox, which publishes a receipt; and
// sums the receipts in an inbox.
type bank struct {
	job
	db  *sql.DB
	box *outbox.Outbox[*sql.Tx]
	// credited and receipted carry the number of each transfer that got so far.
	credited, receipted chan int
}

func runBank(ctx context.Context, j job, open Open) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends when the test has died.
		os.Exit(1)
	}()
	db, database, err := open(j.DSN)
	if err != nil {
		return err
	}
	b := &bank{job: j, db: db, credited: make(chan int, 100), receipted: make(chan int, 100)}
	bus, err := core.Open(ctx, "file:"+j.Folder, core.WithPublishMiddleware(b.watchRelay))
	if err != nil {
		return err
	}
	if b.box, err = outbox.New(ctx, database, bus, outbox.WithLease(time.Second)); err != nil {
		return err
	}
	inbox, err := outbox.NewInbox(ctx, database, outbox.OnDuplicate(func(m *core.Message) {
		if m.Subject == string(credits) {
			fmt.Println(duplicate(transferOf(m)))
		}
	}))
	if err != nil {
		return err
	}
	router := core.NewRouter(bus)
	router.Handle(credits, after(inbox.Handler(b.credit), func(n int) {
		b.reach(beforeAck, n)
		b.credited <- n
	}))
	router.Handle(receipts, after(inbox.Handler(b.sumReceipt), func(n int) { b.receipted <- n }))
	if err := router.Start(ctx); err != nil {
		return err
	}
	go func() { _ = b.box.Relay(ctx) }() // It runs until the kill.

	for n := j.First; n <= j.Last; n++ {
		if err := b.debit(ctx, n); err != nil {
			return err
		}
		b.reach(afterCommit, n)
		// All messages share a key, so every earlier one is through as well.
		awaitTransfer(b.receipted, n)
	}
	fmt.Println(finished)
	select {}
}

func (b *bank) stopsAt(s step, transfer int) bool { return s == b.StopAt && transfer == fatalTransfer }

// reach waits for the kill if this is the step.
func (b *bank) reach(s step, transfer int) {
	if b.stopsAt(s, transfer) {
		fmt.Println(s)
		select {}
	}
}

func (b *bank) watchRelay(next core.PublishFunc) core.PublishFunc {
	return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
		n := transferOf(msgs[0])
		if b.stopsAt(afterCommit, n) {
			select {}
		}
		err := next(ctx, to, msgs...)
		if err == nil && to == credits && b.stopsAt(beforeDelete, n) {
			awaitTransfer(b.credited, n)
			b.reach(beforeDelete, n)
		}
		return err
	}
}

func (b *bank) debit(ctx context.Context, n int) error {
	tx, err := b.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := add(ctx, tx, "payer", -(1 << n)); err != nil {
		return err
	}
	if err := b.announce(ctx, tx, credits, n); err != nil {
		return err
	}
	b.reach(beforeCommit, n)
	return tx.Commit()
}

func (b *bank) credit(ctx context.Context, tx *sql.Tx, m *core.Message) error {
	n := transferOf(m)
	if err := add(ctx, tx, "payee", 1<<n); err != nil {
		return err
	}
	err := b.announce(ctx, tx, receipts, n)
	b.reach(insideInbox, n)
	return err
}

func (b *bank) sumReceipt(ctx context.Context, tx *sql.Tx, m *core.Message) error {
	return add(ctx, tx, "receipts", 1<<transferOf(m))
}

// announce sets no ID, so the inbox depends on the one that the outbox gives.
func (b *bank) announce(ctx context.Context, tx *sql.Tx, to core.Queue, n int) error {
	return b.box.In(tx).Publish(ctx, to, &core.Message{Key: "payee", Subject: string(to), Body: []byte(strconv.Itoa(n))})
}

func add(ctx context.Context, tx *sql.Tx, account string, amount int) error {
	_, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + $1 WHERE name = $2`, amount, account)
	return err
}

func after(h core.Handler, succeeded func(transfer int)) core.Handler {
	return func(ctx context.Context, m *core.Message) error {
		err := h(ctx, m)
		if err == nil {
			succeeded(transferOf(m))
		}
		return err
	}
}

func awaitTransfer(transfers <-chan int, n int) {
	for got := range transfers {
		if got == n {
			return
		}
	}
}

func transferOf(m *core.Message) int {
	n, _ := strconv.Atoi(string(m.Body)) // A damaged body shows in the balances.
	return n
}
