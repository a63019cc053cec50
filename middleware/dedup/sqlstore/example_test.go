package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/sqlstore"
)

func Example() {
	ctx := context.Background()
	folder := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(folder)
	db := must(sql.Open("sqlite", filepath.Join(folder, "app.db")+"?_pragma=busy_timeout(10000)"))
	defer db.Close()

	for _, process := range []string{"first", "second"} {
		store := must(sqlstore.NewSQLite(ctx, db))
		handler := dedup.New(store)(func(_ context.Context, m *core.Message) error {
			fmt.Println(process, "handles", m.ID)
			return nil
		})
		if err := handler(ctx, &core.Message{ID: "order-1"}); err != nil {
			panic(err)
		}
	}
	// Output: first handles order-1
}
