package outbox

import (
	"context"
	"fmt"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/internal/sqldb"
)

// Stats count the committed messages that are still in an outbox.
type Stats struct {
	// Pending ones wait for a relay.
	Pending int64
	// Refused ones are tried again from time to time. See [Outbox.Refused].
	Refused int64
	// Held ones wait behind a refused message of their key.
	Held int64
}

// Stats reads through the table to count its messages.
func (o *Outbox[Tx]) Stats(ctx context.Context) (s Stats, err error) {
	err = o.client.Query(ctx, sqldb.Into(&s.Pending, &s.Refused, &s.Held), `SELECT
	count(*) FILTER (WHERE state = `+stateReady+`),
	count(*) FILTER (WHERE `+wasRefused+`),
	count(*) FILTER (WHERE state = `+stateHeld+`)
FROM ferry_outbox`)
	if err != nil {
		return Stats{}, fmt.Errorf("outbox: count messages: %w", err)
	}
	return s, nil
}

const wasRefused = isParked + ` AND state <> ` + stateHeld

// Refusal is a message that the bus or the broker would not take.
type Refusal struct {
	// Row identifies it to [Outbox.Discard].
	Row int64
	// To is the destination's [core.NameOf].
	To      string
	Message *core.Message
	// Reason is the latest error, cut to 512 bytes.
	Reason string
}

// Refused returns up to limit refused messages, oldest first.
func (o *Outbox[Tx]) Refused(ctx context.Context, limit int) (refusals []Refusal, err error) {
	if limit < 1 {
		return nil, fmt.Errorf("outbox: %w: the limit is %d, and must be at least 1", core.ErrInvalid, limit)
	}
	err = o.client.Query(ctx, func(from sqldb.Row) error {
		var r row
		var reason string
		err := r.scan(from, &reason)
		refusals = append(refusals, Refusal{Row: r.seq, To: r.destination, Message: &r.message, Reason: reason})
		return err
	}, o.table.dialect.SQL(`SELECT `+rowColumns+`, refusal FROM ferry_outbox WHERE `+wasRefused+` ORDER BY seq LIMIT $1`), limit)
	if err != nil {
		return nil, fmt.Errorf("outbox: list refused messages: %w", err)
	}
	return refusals, nil
}

// Retry has the refused messages tried again now, without waiting for the interval.
func (o *Outbox[Tx]) Retry(ctx context.Context) error {
	if err := o.table.retry(ctx); err != nil {
		return fmt.Errorf("outbox: retry refused messages: %w", err)
	}
	o.stir()
	return nil
}

// Discard deletes the refused message with the given [Refusal.Row], and lets the
// later ones of its key go. It returns [core.ErrNotFound] if there is none. A
// retry that is under way may still deliver it.
func (o *Outbox[Tx]) Discard(ctx context.Context, row int64) error {
	n, err := o.table.exec(ctx, `DELETE FROM ferry_outbox WHERE seq = $1 AND `+wasRefused, row)
	if err == nil && n == 0 {
		err = core.ErrNotFound
	}
	if err == nil {
		err = o.table.release(ctx)
	}
	if err != nil {
		return fmt.Errorf("outbox: discard the refused message in row %d: %w", row, err)
	}
	o.stir()
	return nil
}
