package sqldb

import (
	"context"
	"fmt"
	"sync/atomic"
)

// A Pruner removes rows faster than they are added, and locks few at a time.
const (
	addsPerPrune = 256
	rowsPerPrune = 1024
)

// Pruner deletes the expired rows of a table with the columns digest and expires_at.
type Pruner struct {
	conn      Conn
	statement string
	adds      atomic.Uint64
}

// NewPruner returns the pruner of a table.
func NewPruner(conn Conn, d *Dialect, table string) *Pruner {
	return &Pruner{conn: conn, statement: d.SQL(fmt.Sprintf(
		`DELETE FROM %[1]s WHERE digest IN (SELECT digest FROM %[1]s WHERE expires_at <= {now} ORDER BY expires_at LIMIT %d {skip locked})`,
		table, rowsPerPrune))}
}

// KeepUp is called once for each row that is added. It prunes on the first call
// and now and then afterwards, so that a table stays bounded with no goroutine.
func (p *Pruner) KeepUp(ctx context.Context) error {
	if p.adds.Add(1)%addsPerPrune != 1 {
		return nil
	}
	_, err := p.conn.Exec(ctx, p.statement)
	return err
}

// All deletes every expired row, and returns their number.
func (p *Pruner) All(ctx context.Context) (total int64, err error) {
	for {
		n, err := p.conn.Exec(ctx, p.statement)
		if total += n; err != nil || n < rowsPerPrune {
			return total, err
		}
	}
}
