package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/internal/digest"
	"github.com/ferry/ferry/middleware/internal/sqldb"
)

// recheck is how long a message is postponed while the database is failing.
const recheck = time.Second

var (
	errNoID      = core.Permanent(errors.New("inbox: the message has no ID, so its copies cannot be told; see WithKey"))
	errDuplicate = errors.New("inbox: handled before")
)

// Inbox records which messages have had their effect on a database. It is safe
// for concurrent use, and may serve many sources.
type Inbox[Tx any] struct {
	inboxSettings
	client sqldb.Client[Tx]
	record string
	pruner *sqldb.Pruner
}

// NewInbox returns the database's inbox, and creates its table if that is missing.
func NewInbox[Tx any](ctx context.Context, database Database[Tx], opts ...InboxOption) (*Inbox[Tx], error) {
	db := sqldb.DB[Tx](database)
	if err := db.Ensure(ctx, inboxSchema); err != nil {
		return nil, fmt.Errorf("inbox: %w", err)
	}
	return &Inbox[Tx]{
		inboxSettings: newInboxSettings(opts),
		client:        db.Client(),
		record:        db.Dialect().SQL(`INSERT INTO ferry_inbox (digest, expires_at) VALUES ($1, {now} + $2) ON CONFLICT DO NOTHING`),
		pruner:        sqldb.NewPruner(db.Client(), db.Dialect(), "ferry_inbox"),
	}, nil
}

// Handler returns a handler that records a message's source and ID in a
// transaction, and passes that to h. It commits if h returns nil, and otherwise
// rolls back; h must do neither.
//
// A message that is recorded already is acked unhandled, and one whose copy is
// being handled waits for the outcome. One that cannot be recorded is postponed,
// which spends no attempt. One with no ID is dead-lettered.
func (in *Inbox[Tx]) Handler(h func(ctx context.Context, tx Tx, m *core.Message) error) core.Handler {
	return func(ctx context.Context, m *core.Message) error {
		id := in.key(m)
		if id == "" {
			return errNoID
		}
		scope, recorded := cmp.Or(in.scope, core.NameOf(core.SourceFrom(ctx))), false
		err := in.client.Transact(ctx, func(tx Tx) error {
			n, err := in.client.In(tx).Exec(ctx, in.record, digest.Of(scope, id), in.retention.Milliseconds())
			if recorded = err == nil && n > 0; !recorded {
				return cmp.Or(err, errDuplicate)
			}
			return h(ctx, tx, m)
		})
		switch {
		case err == nil:
			in.warn(ctx, "inbox: cannot prune", scope, in.pruner.KeepUp(ctx))
			return nil
		case recorded:
			return err
		case errors.Is(err, errDuplicate):
			in.onDuplicate(m)
			return nil
		}
		in.warn(ctx, "inbox: cannot record a message, so it is postponed", scope, err)
		return fmt.Errorf("inbox: %w: %w", err, core.Postpone(recheck))
	}
}

func (in *Inbox[Tx]) warn(ctx context.Context, text, scope string, err error) {
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		in.logger.WarnContext(ctx, text, slog.String("scope", scope), slog.Any("error", err))
	}
}

// Prune deletes the records whose retention has ended, and returns their number.
// Handlers do that as they go, so only an inbox that has fallen idle needs it.
func (in *Inbox[Tx]) Prune(ctx context.Context) (int64, error) {
	n, err := in.pruner.All(ctx)
	if err != nil {
		return n, fmt.Errorf("inbox: prune: %w", err)
	}
	return n, nil
}
