package outboxtest

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/outbox"
)

// Copies with no key race one another into two groups, whose handlers fail or
// panic the first time, after they have written and published.
func eachEffectHappensOnce[Tx any](f *fixture[Tx]) {
	const ids, copies, orders = 6, 3, core.Topic("orders")
	groups := []core.Source{orders.Group("billing"), orders.Group("shipping")}
	f.exec(`CREATE TABLE effects (name TEXT NOT NULL)`)
	box, receipts := f.outbox(f.bus), f.subscribe(events)
	f.relay(box)
	inbox, err := outbox.NewInbox(f.Context(), f.database)
	f.Must(err)

	var tried sync.Map
	handler := inbox.Handler(func(ctx context.Context, tx Tx, m *core.Message) error {
		name := core.NameOf(core.SourceFrom(ctx)) + " " + m.ID
		if _, err := f.client.In(tx).Exec(ctx, f.dialect.SQL(`INSERT INTO effects VALUES ($1)`), name); err != nil {
			return err
		}
		if err := box.In(tx).Publish(ctx, events, keyed("k", name)...); err != nil {
			return err
		}
		switch _, again := tried.LoadOrStore(name, true); {
		case again:
			return nil
		case m.ID == "0":
			panic("the first try")
		}
		return errRollBack
	})
	var acked atomic.Int64
	allAcked := make(chan struct{})
	router := core.NewRouter(f.bus)
	for _, group := range groups {
		router.Handle(group, func(ctx context.Context, m *core.Message) error {
			err := handler(ctx, m)
			if err == nil && acked.Add(1) == int64(len(groups)*ids*copies) {
				close(allAcked)
			}
			return err
		}, core.Concurrency(4), core.Redelivery(core.Backoff{Initial: 10 * time.Millisecond}))
	}
	f.Must(router.Start(f.Context()))
	var msgs []*core.Message
	for i := range ids * copies {
		msgs = append(msgs, &core.Message{ID: strconv.Itoa(i / copies)})
	}
	f.Must(f.bus.Publish(f.Context(), orders, msgs...))
	f.await(allAcked, "every copy to be acked")
	f.Must(router.Shutdown(f.Context()))

	want := len(groups) * ids
	if all, distinct := f.number(`SELECT count(*) FROM effects`), f.number(`SELECT count(DISTINCT name) FROM effects`); all != want || distinct != want {
		f.Fatalf("%d effects, %d of them distinct; want %d", all, distinct, want)
	}
	f.commit(box, events, keyed("k", "end")...)
	received := map[string]bool{}
	for range want {
		received[f.next(receipts).ID] = true
	}
	if f.expect(receipts, "end"); len(received) != want {
		f.Errorf("the handlers published %v", received)
	}
}

func inboxPrunes[Tx any](f *fixture[Tx]) {
	handled := 0
	handler := func(retention time.Duration) (*outbox.Inbox[Tx], func(id string)) {
		inbox, err := outbox.NewInbox(f.Context(), f.database, outbox.WithRetention(retention))
		f.Must(err)
		h := inbox.Handler(func(context.Context, Tx, *core.Message) error {
			handled++
			return nil
		})
		return inbox, func(id string) { f.Must(h(f.Context(), &core.Message{ID: id})) }
	}
	inbox, keep := handler(time.Hour)
	_, forget := handler(time.Millisecond)
	keep("kept")
	const many = 300
	for i := range many {
		forget(strconv.Itoa(i))
	}
	left := f.number(`SELECT count(*) FROM ferry_inbox`)
	if left >= many {
		f.Errorf("%d records are left: handling prunes none", left)
	}
	time.Sleep(5 * time.Millisecond)
	if n, err := inbox.Prune(f.Context()); err != nil || n != int64(left-1) {
		f.Errorf("Prune = %d, %v; want %d", n, err, left-1)
	}
	if keep("kept"); handled != many+1 {
		f.Errorf("a record was pruned before its time")
	}
}

func schemaIsVersioned[Tx any](f *fixture[Tx]) {
	open := func() (outboxErr, inboxErr error) {
		_, outboxErr = outbox.New(f.Context(), f.database, f.bus)
		_, inboxErr = outbox.NewInbox(f.Context(), f.database)
		return outboxErr, inboxErr
	}
	var creators sync.WaitGroup
	for range 8 {
		creators.Go(func() {
			if err := errors.Join(open()); err != nil {
				f.Errorf("creating the tables concurrently: %v", err)
			}
		})
	}
	creators.Wait()
	if n := f.number(`SELECT count(*) FROM ferry_formats WHERE format = 1`); n != 2 {
		f.Errorf("%d parts have format 1, want 2", n)
	}
	f.exec(`UPDATE ferry_formats SET format = 2`)
	if a, b := open(); !errors.Is(a, errors.ErrUnsupported) || !errors.Is(b, errors.ErrUnsupported) {
		f.Errorf("a newer format gave %v and %v", a, b)
	}
}
