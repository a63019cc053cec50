package pgxdb_test

import (
	"context"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/outbox"
	"github.com/ferry/ferry/middleware/outbox/pgxdb"
)

// This is compiled but not run: the package's tests need a server, and are in
// integration/stores.
func Example() {
	var pool *pgxpool.Pool // from pgxpool.New
	var bus *core.Bus      // from core.Open

	ctx := context.Background()
	box, err := outbox.New(ctx, pgxdb.New(pool), bus)
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE orders SET paid = true WHERE id = 7`); err != nil {
			return err
		}
		return box.In(tx).Publish(ctx, core.Topic("orders"), &core.Message{Key: "7", Subject: "paid"})
	})
	if err != nil {
		log.Fatal(err)
	}
}
