package outbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/internal/sqldb"
)

const (
	rowsPerInsert = 64
	// A fetch stops at whichever of these it reaches first.
	rowsPerFetch, bytesPerFetch = 1000, 8 << 20
	maxRefusal                  = 512
)

// table holds the outbox's statements. Each of a relay's stands alone, outside
// any transaction, so that a relay that stalls holds no lock.
type table struct {
	conn    sqldb.Conn
	dialect *sqldb.Dialect
	// inserts[n-1] writes n rows.
	inserts [rowsPerInsert]string
}

func newTable(conn sqldb.Conn, d *sqldb.Dialect) *table {
	t := &table{conn: conn, dialect: d}
	for i := range t.inserts {
		t.inserts[i] = d.SQL(`INSERT INTO ferry_outbox (destination, key, id, envelope, body) VALUES ` + sqldb.Repeat("($, $, $, $, $)", i+1, 1))
	}
	return t
}

func (t *table) exec(ctx context.Context, template string, args ...any) (int64, error) {
	return t.conn.Exec(ctx, t.dialect.SQL(template), args...)
}

func (t *table) insert(ctx context.Context, tx sqldb.Conn, to string, msgs []core.Message) error {
	destination := []byte(to)
	for chunk := range slices.Chunk(msgs, rowsPerInsert) {
		args := make([]any, 0, 5*len(chunk))
		for i := range chunk {
			m, body := &chunk[i], chunk[i].Body
			if body == nil {
				body = []byte{} // Nil would be NULL.
			}
			args = append(args, destination, []byte(m.Key), []byte(m.ID), encodeEnvelope(m), body)
		}
		if _, err := tx.Exec(ctx, t.inserts[len(chunk)-1], args...); err != nil {
			return err
		}
	}
	return nil
}

// row is a stored message.
type row struct {
	seq         int64
	destination string
	message     core.Message
	// damage is why the envelope could not be read.
	damage error
	// retried says that it was refused before, and blocked that an earlier
	// message of its key is parked.
	retried, blocked bool
}

const rowColumns = `seq, destination, key, id, envelope, body`

// scan reads rowColumns, and then further columns into more.
func (r *row) scan(from sqldb.Row, more ...any) error {
	var destination, key, id, envelope []byte
	if err := from.Scan(append([]any{&r.seq, &destination, &key, &id, &envelope, &r.message.Body}, more...)...); err != nil {
		return err
	}
	r.destination, r.message.Key, r.message.ID = string(destination), string(key), string(id)
	r.damage = decodeEnvelope(envelope, &r.message)
	return nil
}

// earlierParked selects the parked rows that precede the row "o" in its key's order.
const earlierParked = `SELECT 1 FROM ferry_outbox p WHERE p.` + isParked + ` AND p.destination = o.destination AND p.key = o.key AND p.seq < o.seq`

// fetchStatement keeps no cursor, which would pass a row that commits late.
func fetchStatement(wanted, maxRows, maxBytes string) string {
	return fmt.Sprintf(`SELECT `+rowColumns+`, state = `+stateRetrying+`,
	CASE WHEN length(key) > 0 AND EXISTS (SELECT 1 FROM ferry_outbox WHERE `+isParked+`) THEN EXISTS (`+earlierParked+`) ELSE false END
FROM ferry_outbox o WHERE %[1]s AND seq <= (
	SELECT max(seq) FROM (
		SELECT seq, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - size AS ahead
		FROM (SELECT seq, length(body) AS size FROM ferry_outbox WHERE %[1]s ORDER BY seq LIMIT %[2]s) AS oldest
	) AS sums WHERE ahead < %[3]s
) ORDER BY seq`, isDue+" AND "+wanted, maxRows, maxBytes)
}

// fetch returns the oldest rows that are due, but none for the busy destinations.
func (t *table) fetch(ctx context.Context, busy []string) (rows []*row, err error) {
	list := sqldb.Repeat("$", len(busy), 3)
	statement := `SELECT * FROM ferry_outbox_fetch(CAST(ARRAY[` + list + `] AS BYTEA[]), $1, $2)`
	if t.dialect == sqldb.SQLite {
		statement = t.dialect.SQL(fetchStatement(`destination NOT IN (`+list+`)`, "$1", "$2"))
	}
	args := []any{rowsPerFetch, bytesPerFetch}
	for _, destination := range busy {
		args = append(args, []byte(destination))
	}
	err = t.conn.Query(ctx, func(from sqldb.Row) error {
		r := new(row)
		rows = append(rows, r)
		return r.scan(from, &r.retried, &r.blocked)
	}, statement, args...)
	return rows, err
}

func (t *table) delete(ctx context.Context, seqs []int64) error {
	statement := `SELECT ferry_outbox_delete(CAST(CAST($1 AS TEXT) AS BIGINT[]))`
	if t.dialect == sqldb.SQLite {
		statement = `DELETE FROM ferry_outbox WHERE seq {in list}`
	}
	_, err := t.exec(ctx, statement, t.dialect.List(seqs))
	return err
}

func (t *table) refuse(ctx context.Context, seqs []int64, reason string) error {
	reason = strings.ToValidUTF8(strings.ReplaceAll(reason[:min(len(reason), maxRefusal)], "\x00", "?"), "?")
	_, err := t.exec(ctx, `UPDATE ferry_outbox SET state = `+stateRefused+`, refusal = $2 WHERE seq {in list}`, t.dialect.List(seqs), reason)
	return err
}

// hold takes blocked rows out of the way of the rest.
func (t *table) hold(ctx context.Context, seqs []int64) error {
	_, err := t.exec(ctx, `UPDATE ferry_outbox AS o SET state = `+stateHeld+` WHERE seq {in list} AND EXISTS (`+earlierParked+`)`, t.dialect.List(seqs))
	return err
}

// release frees the held rows that no refused one precedes any more.
func (t *table) release(ctx context.Context) error {
	_, err := t.exec(ctx, `UPDATE ferry_outbox AS o SET state = `+stateReady+` WHERE `+isParked+` AND state = `+stateHeld+
		` AND NOT EXISTS (`+earlierParked+` AND p.state <> `+stateHeld+`)`)
	return err
}

// retry makes the refused rows due. It also releases, in case a process died
// between deleting a refused row and doing so.
func (t *table) retry(ctx context.Context) error {
	if _, err := t.exec(ctx, `UPDATE ferry_outbox SET state = `+stateRetrying+` WHERE `+isParked+` AND state = `+stateRefused); err != nil {
		return err
	}
	return t.release(ctx)
}

// lead takes or renews the lease, unless another relay has it.
func (t *table) lead(ctx context.Context, holder string, lease time.Duration) (bool, error) {
	n, err := t.exec(ctx, `INSERT INTO ferry_outbox_lease AS l (id, holder, expires_at) VALUES (1, $1, {now} + $2)
ON CONFLICT (id) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
WHERE l.holder = excluded.holder OR l.expires_at <= {now}`, holder, lease.Milliseconds())
	return n > 0, err
}

func (t *table) resign(ctx context.Context, holder string) error {
	_, err := t.exec(ctx, `DELETE FROM ferry_outbox_lease WHERE holder = $1`, holder)
	return err
}
