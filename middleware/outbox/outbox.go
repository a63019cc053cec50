// Package outbox ties messages to SQL transactions (rule 23).
//
// What is published to an [Outbox] in a transaction is delivered if and only if
// that commits. An [Inbox] hands its handler the transaction that records the
// message's ID, so that its effect on the database happens exactly once. Both work
// on PostgreSQL and SQLite; package pgxdb adds the transactions of pgx.
package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/internal/sqldb"
)

// Outbox keeps messages in a table until [Outbox.Relay] has had them confirmed.
// It is safe for concurrent use.
type Outbox[Tx any] struct {
	settings
	client sqldb.Client[Tx]
	table  *table
	bus    *core.Bus
	// stirred tells a relay in this process that a commit is likely to come.
	stirred chan struct{}
}

// New returns the database's outbox, and creates its tables if they are missing.
// Every process that uses them must bring a bus on the same broker and namespace.
func New[Tx any](ctx context.Context, database Database[Tx], bus *core.Bus, opts ...Option) (*Outbox[Tx], error) {
	if bus == nil {
		return nil, fmt.Errorf("outbox: %w: the bus is nil", core.ErrInvalid)
	}
	db := sqldb.DB[Tx](database)
	if err := db.Ensure(ctx, outboxSchema(db.Dialect())); err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	return &Outbox[Tx]{
		settings: newSettings(opts),
		client:   db.Client(),
		table:    newTable(db.Client(), db.Dialect()),
		bus:      bus,
		stirred:  make(chan struct{}, 1),
	}, nil
}

// In returns a publisher that writes to the outbox in tx, and never waits for the
// broker. It checks messages as the bus would, and writes none of a call if one is
// invalid. After any other error, roll tx back.
//
// Messages with one key and destination are relayed in the order of their calls
// within a transaction, and in commit order between transactions of which one
// waited for the other or began after it.
func (o *Outbox[Tx]) In(tx Tx) core.Publisher {
	conn := o.client.In(tx)
	return core.WrapPublisher(core.PublishFunc(func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
		if err := o.bus.Validate(to, msgs...); err != nil {
			return err
		}
		if err := o.table.insert(ctx, conn, core.NameOf(to), completed(msgs)); err != nil {
			return fmt.Errorf("outbox: write messages: %w", err)
		}
		o.stir()
		return nil
	}), o.middleware...)
}

// completed fixes what the bus would choose anew each time that a row is relayed.
func completed(msgs []*core.Message) []core.Message {
	now, copies := time.Now(), make([]core.Message, len(msgs))
	for i, m := range msgs {
		copies[i] = *m
		if m.ID == "" {
			copies[i].ID = core.NewID()
		}
		if m.Time.IsZero() {
			copies[i].Time = now
		}
	}
	return copies
}

func (o *Outbox[Tx]) stir() {
	select {
	case o.stirred <- struct{}{}:
	default:
	}
}
