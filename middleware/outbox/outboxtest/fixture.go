package outboxtest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/middleware/internal/sqldb"
	"github.com/ferry/ferry/middleware/outbox"
)

const events = core.Queue("events")

type fixture[Tx any] struct {
	*conformance.T
	database outbox.Database[Tx]
	client   sqldb.Client[Tx]
	dialect  *sqldb.Dialect
	bus      *core.Bus
}

func newFixture[Tx any](t *conformance.T, database outbox.Database[Tx]) *fixture[Tx] {
	db := sqldb.DB[Tx](database)
	return &fixture[Tx]{T: t, database: database, client: db.Client(), dialect: db.Dialect(), bus: t.Open()}
}

// outbox has a lease that no slow machine outlasts, unless opts set another.
func (f *fixture[Tx]) outbox(bus *core.Bus, opts ...outbox.Option) *outbox.Outbox[Tx] {
	box, err := outbox.New(f.Context(), f.database, bus, append([]outbox.Option{outbox.WithLease(time.Hour)}, opts...)...)
	f.Must(err)
	return box
}

func (f *fixture[Tx]) relay(box *outbox.Outbox[Tx]) (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := box.Relay(ctx); err != nil {
			f.Errorf("Relay: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	f.Cleanup(stop)
	return stop
}

func (f *fixture[Tx]) commit(box *outbox.Outbox[Tx], to core.Destination, msgs ...*core.Message) {
	f.Must(f.client.Transact(f.Context(), func(tx Tx) error { return box.In(tx).Publish(f.Context(), to, msgs...) }))
}

func (f *fixture[Tx]) exec(statement string) {
	_, err := f.client.Exec(f.Context(), statement)
	f.Must(err)
}

func (f *fixture[Tx]) number(query string) (n int) {
	f.Must(f.client.Query(f.Context(), sqldb.Into(&n), query))
	return n
}

func (f *fixture[Tx]) subscribe(from core.Source) *core.Subscription {
	sub, err := f.bus.Subscribe(f.Context(), from)
	f.Must(err)
	return sub
}

func (f *fixture[Tx]) next(sub *core.Subscription) *core.Message {
	d, err := sub.Receive(f.Context())
	f.Must(err)
	m := d.Clone()
	d.Ack()
	return m
}

// expect fails unless the next messages have these IDs, in this order.
func (f *fixture[Tx]) expect(sub *core.Subscription, ids ...string) {
	for _, id := range ids {
		if got := f.next(sub).ID; got != id {
			f.Fatalf("received %q, want %q of %q", got, id, ids[:min(len(ids), 10)])
		}
	}
}

func (f *fixture[Tx]) await(event <-chan struct{}, what string) {
	select {
	case <-event:
	case <-f.Context().Done():
		f.Fatalf("gave up waiting for %s", what)
	}
}

func (f *fixture[Tx]) awaitStats(box *outbox.Outbox[Tx], want outbox.Stats) {
	for last := (outbox.Stats{}); ; time.Sleep(10 * time.Millisecond) {
		got, err := box.Stats(f.Context())
		if err != nil {
			f.Fatalf("the outbox has %+v, want %+v: %v", last, want, err)
		}
		if last = got; got == want {
			return
		}
	}
}

func keyed(key string, ids ...string) (msgs []*core.Message) {
	for _, id := range ids {
		msgs = append(msgs, &core.Message{ID: id, Key: key})
	}
	return msgs
}

// beforeSend has a bus call check ahead of each send, whose error it then gets.
func beforeSend(check func(context.Context, []*driver.Record) error) core.Option {
	return core.WithDriverWrapper(func(d driver.Driver) driver.Driver { return checkedDriver{d, check} })
}

type checkedDriver struct {
	driver.Driver
	check func(context.Context, []*driver.Record) error
}

func (d checkedDriver) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	if err := d.check(ctx, records); err != nil {
		return err
	}
	return d.Driver.Send(ctx, to, spec, records)
}

func contains(records []*driver.Record, id string) bool {
	return slices.ContainsFunc(records, func(r *driver.Record) bool { return r.ID == id })
}

// stallOn stops the sends that hold the ID until resume is closed.
func stallOn(id string) (option core.Option, stalled <-chan struct{}, resume chan<- struct{}) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(reached) })
	return beforeSend(func(ctx context.Context, records []*driver.Record) error {
		if contains(records, id) {
			announce()
			select {
			case <-resumed:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}), reached, resumed
}
