package outboxtest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/middleware/outbox"
)

// refusing returns a bus on which any send that holds the ID "bad" is refused
// whole, until relent is set.
func (f *fixture[Tx]) refusing() (bus *core.Bus, relent *atomic.Bool) {
	relent = new(atomic.Bool)
	return f.Open(beforeSend(func(_ context.Context, records []*driver.Record) error {
		if !relent.Load() && contains(records, "bad") {
			return driver.Refused(errors.New("not allowed \x00\xff"))
		}
		return nil
	})), relent
}

func refusalHoldsOnlyItsKey[Tx any](f *fixture[Tx]) {
	bus, relent := f.refusing()
	box, sub := f.outbox(bus, outbox.WithRetryInterval(200*time.Millisecond)), f.subscribe(events)
	f.commit(box, events, keyed("stuck", "bad", "behind")...)
	f.commit(box, events, keyed("free", "1", "2")...)
	// Only the broker knows that the queue has no priorities.
	f.commit(box, events, &core.Message{ID: "urgent", Priority: core.High})
	f.relay(box)
	f.expect(sub, "1", "2")
	f.awaitStats(box, outbox.Stats{Refused: 2, Held: 1})

	f.commit(box, events, keyed("stuck", "later")...)
	f.commit(box, events, keyed("free", "3")...)
	f.commit(box, events, &core.Message{ID: "no key"})
	if a, b := f.next(sub).ID, f.next(sub).ID; min(a, b) != "3" || max(a, b) != "no key" {
		f.Fatalf("received %q and %q, want the messages of other keys", a, b)
	}
	f.awaitStats(box, outbox.Stats{Refused: 2, Held: 2})

	relent.Store(true)
	f.expect(sub, "bad", "behind", "later")
	f.awaitStats(box, outbox.Stats{Refused: 1})
}

func discardingReleasesTheKey[Tx any](f *fixture[Tx]) {
	bus, relent := f.refusing()
	box, sub := f.outbox(bus, outbox.WithRetryInterval(time.Hour)), f.subscribe(events)
	f.commit(box, events, keyed("k", "1", "bad", "2", "bad", "3")...)
	f.relay(box)
	f.expect(sub, "1")
	f.awaitStats(box, outbox.Stats{Refused: 1, Held: 3})

	refused, err := box.Refused(f.Context(), 10)
	f.Must(err)
	if len(refused) != 1 || refused[0].To != "queue:events" || refused[0].Message.ID != "bad" || !strings.Contains(refused[0].Reason, "not allowed") {
		f.Fatalf("Refused = %+v", refused)
	}
	if err := box.Discard(f.Context(), refused[0].Row+1); !errors.Is(err, core.ErrNotFound) {
		f.Fatalf("discarding a message that was not refused gave %v", err)
	}
	f.Must(box.Discard(f.Context(), refused[0].Row))
	f.expect(sub, "2")
	f.awaitStats(box, outbox.Stats{Refused: 1, Held: 1})

	relent.Store(true)
	f.Must(box.Retry(f.Context()))
	f.expect(sub, "bad", "3")
	f.awaitStats(box, outbox.Stats{})
}
