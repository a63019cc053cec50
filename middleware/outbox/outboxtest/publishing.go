package outboxtest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/outbox"
)

var errRollBack = errors.New("roll back")

func deliveredOnlyIfCommitted[Tx any](f *fixture[Tx]) {
	box, sub := f.outbox(f.bus), f.subscribe(events)
	f.commit(box, events, keyed("k", "before-the-relay")...)
	f.relay(box)
	err := f.client.Transact(f.Context(), func(tx Tx) error {
		f.Must(box.In(tx).Publish(f.Context(), events, keyed("k", "rolled-back")...))
		return errRollBack
	})
	if !errors.Is(err, errRollBack) {
		f.Fatalf("the transaction ended with %v", err)
	}
	f.commit(box, events, keyed("k", "first", "second")...)
	f.expect(sub, "before-the-relay", "first", "second")
	f.awaitStats(box, outbox.Stats{})
	f.commit(box, events, keyed("k", "last")...)
	f.expect(sub, "last")
}

func fieldsArriveUnchanged[Tx any](f *fixture[Tx]) {
	const odd = "\x00\xff'; --$1?\\\n"
	stamp := func(next core.PublishFunc) core.PublishFunc {
		return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			msgs[0].Headers["stamp"] = "in the transaction"
			return next(ctx, to, msgs...)
		}
	}
	box, sub := f.outbox(f.bus, outbox.WithPublishMiddleware(stamp)), f.subscribe(events)
	start := time.Now().Truncate(time.Millisecond)
	full := &core.Message{
		ID: "id" + odd, Key: "key" + odd, Subject: "subject" + odd, CorrelationID: "correlation" + odd, ReplyTo: "reply" + odd,
		Headers: map[string]string{"name" + odd: odd, "empty": ""}, Body: []byte(odd),
		Time: time.UnixMilli(1234567890123), DeliverAt: start.Add(-time.Second), ExpiresAt: start.Add(time.Hour),
	}
	f.commit(box, events, full)
	f.Must(f.client.Transact(f.Context(), func(tx Tx) error {
		return box.In(tx).Publish(core.WithCorrelationID(f.Context(), "from-context"), events, &core.Message{})
	}))
	written := time.Now()
	f.relay(box)

	got, bare := f.next(sub), f.next(sub)
	if got.Key == "" {
		got, bare = bare, got
	}
	if len(full.Headers) != 2 {
		f.Errorf("the caller's headers became %q", full.Headers)
	}
	full.Headers["stamp"] = "in the transaction"
	texts := func(m *core.Message) [5]string { return [5]string{m.ID, m.Key, m.Subject, m.CorrelationID, m.ReplyTo} }
	if texts(got) != texts(full) || !maps.Equal(got.Headers, full.Headers) || !bytes.Equal(got.Body, full.Body) ||
		!got.Time.Equal(full.Time) || !got.DeliverAt.Equal(full.DeliverAt) || !got.ExpiresAt.Equal(full.ExpiresAt) {
		f.Errorf("received %+v, want %+v", got, full)
	}
	if bare.ID == "" || bare.CorrelationID != "from-context" || len(bare.Body) > 0 || bare.Time.Before(start) || bare.Time.After(written) ||
		!bare.DeliverAt.IsZero() || !bare.ExpiresAt.IsZero() {
		f.Errorf("an empty message arrived as %+v", bare)
	}
}

func checksMessagesAtInsert[Tx any](f *fixture[Tx]) {
	box := f.outbox(f.bus)
	f.Must(f.client.Transact(f.Context(), func(tx Tx) error {
		for i, bad := range []struct {
			to   core.Destination
			m    *core.Message
			want error
		}{
			{nil, &core.Message{}, core.ErrInvalid},
			{core.Queue("no spaces"), &core.Message{}, core.ErrInvalid},
			{events, nil, core.ErrInvalid},
			{events, &core.Message{Headers: map[string]string{"ferry-id": "x"}}, core.ErrInvalid},
			{events, &core.Message{Key: "k", Priority: core.High}, core.ErrInvalid},
			{events, &core.Message{Key: strings.Repeat("k", core.MaxFieldSize+1)}, core.ErrTooLarge},
			{events, &core.Message{Body: make([]byte, core.DefaultMaxBody+1)}, core.ErrTooLarge},
		} {
			if err := box.In(tx).Publish(f.Context(), bad.to, &core.Message{}, bad.m); !errors.Is(err, bad.want) {
				f.Errorf("bad message %d: got %v, want %v", i, err, bad.want)
			}
		}
		f.Must(box.In(tx).Publish(f.Context(), events))
		return box.In(tx).Publish(f.Context(), events, &core.Message{})
	}))
	if n := f.number(`SELECT count(*) FROM ferry_outbox`); n != 1 {
		f.Errorf("%d messages were written, want only the valid call's one", n)
	}
}
