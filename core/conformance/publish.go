package conformance

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var publishCases = []Case{
	newCase("publish/confirmed-means-stored", confirmedMeansStored, 1),
	newCase("publish/error-gives-each-outcome", errorGivesEachOutcome, 1),
	newCase("publish/callers-share-round-trips", callersShareRoundTrips, 2),
	newCase("publish/lone-caller-has-no-timer", loneCallerHasNoTimer, 2).alone(),
	newCase("publish/async-keeps-call-order", asyncKeepsCallOrder, 2, 9),
	newCase("publish/only-one-way-is-unconfirmed", onlyOneWayIsUnconfirmed, 1, 2),
	newCase("publish/buffers-push-back", buffersPushBack, 2, 26),
	newCase("publish/caller-keeps-its-message", callerKeepsItsMessage, 3),
	newCase("publish/resend-keeps-fresh-id", resendKeepsFreshID, 3),
}

func confirmedMeansStored(t *T) {
	publisher, other := t.Open(), t.Open()
	t.declare(other, jobs)
	var want []string
	for _, prefix := range []string{"a", "b", "c"} {
		batch := series(prefix, 10, mixed()...)
		t.publish(publisher, jobs, batch...)
		want = append(want, idsOf(batch)...)
		t.sameIDs("on the broker when Publish returned", idsOf(t.peek(other, jobs)), want)
	}
}

func errorGivesEachOutcome(t *T) {
	ctx, giveUp := context.WithCancel(t.ctx)
	defer giveUp()
	var failures atomic.Int32
	bus := t.Open(onSend(func(_ context.Context, records []*driver.Record, send sendFunc) error {
		errs := make(driver.SendErrors, len(records))
		for i, r := range records {
			switch {
			case r.ID == "stored":
				errs[i] = send(records[i : i+1])
			case r.ID == "refused":
				errs[i] = driver.Refused(errInjected)
			case ctx.Err() != nil: // Let the bus close.
				errs[i] = driver.Refused(errInjected)
			default:
				errs[i] = errInjected
				if failures.Add(1) == 3 {
					giveUp()
				}
			}
		}
		return errs
	}))
	err := bus.Publish(ctx, jobs, msg("stored"), msg("refused"), msg("unknown"))
	failure, ok := errors.AsType[*core.PublishError](err)
	if !ok || len(failure.Results) != 3 {
		t.Fatalf("got %v, want a PublishError with three results", err)
	}
	for i, want := range []core.PublishResult{{ID: "stored", Outcome: core.Stored}, {ID: "refused", Outcome: core.Refused}, {ID: "unknown", Outcome: core.Unknown}} {
		equal(t, "ID", failure.Results[i].ID, want.ID)
		equal(t, "outcome of "+want.ID, failure.Results[i].Outcome, want.Outcome)
	}
	t.is("Publish", err, core.ErrRefused)
	t.holds(t.Open(), jobs, "stored")
}

func callersShareRoundTrips(t *T) {
	var sends atomic.Int32
	bus := t.Open(onSend(func(_ context.Context, records []*driver.Record, send sendFunc) error {
		sends.Add(1)
		time.Sleep(50 * time.Millisecond) // a distant broker
		return send(records)
	}))
	t.declare(bus, jobs)
	msgs := series("m", 64, mixed()...)
	t.together(len(msgs), func(i int) { t.publish(bus, jobs, msgs[i]) })
	t.check(sends.Load() <= 32, "64 concurrent calls took %d round trips", sends.Load())
	t.holds(bus, jobs, idsOf(msgs)...)
}

// A timer would delay every call, so the quickest one tells, however busy the machine.
func loneCallerHasNoTimer(t *T) {
	var sent list[time.Time]
	bus := t.Open(onSend(func(_ context.Context, records []*driver.Record, send sendFunc) error {
		sent.add(time.Now())
		return send(records)
	}))
	quickest := time.Hour
	for i := 0; i < 200 && quickest >= time.Millisecond; i++ {
		start := time.Now()
		t.publish(bus, jobs, msg("m"))
		times := sent.all()
		quickest = min(quickest, times[len(times)-1].Sub(start))
	}
	t.check(quickest < time.Millisecond, "every call waited at least %v before it reached the driver", quickest)
}

func asyncKeepsCallOrder(t *T) {
	bus := t.Open()
	msgs := series("m", 90, spread(shards, shards)...)
	var receipts []*core.Receipt
	var callbacks list[error]
	for three := range slices.Chunk(msgs, 3) {
		receipt, err := bus.PublishAsync(t.ctx, jobs, three[0])
		t.Must(err)
		receipts = append(receipts, receipt)
		t.Must(bus.PublishCallback(t.ctx, jobs, func(err error) { callbacks.add(err) }, three[1]))
		t.Must(bus.PublishOneWay(t.ctx, jobs, three[2]))
	}
	t.Must(bus.Flush(t.ctx))
	for i, receipt := range receipts {
		t.Must(receipt.Wait(t.ctx))
		t.sameIDs("receipt", receipt.IDs(), []string{msgs[3*i].ID})
	}
	w := t.watch(bus, jobs, nil)
	w.exactly(idsOf(msgs)...)
	w.serial()
	t.await("every callback", func() bool { return callbacks.len() >= 30 })
	equal(t, "callbacks", callbacks.len(), 30)
	t.Must(errors.Join(callbacks.all()...))
}

func onlyOneWayIsUnconfirmed(t *T) {
	g := t.gate()
	var sending, calledBack atomic.Bool
	bus := t.Open(onSend(func(ctx context.Context, records []*driver.Record, send sendFunc) error {
		sending.Store(true)
		if err := g.hold(ctx, nil); err != nil {
			return err
		}
		return send(records)
	}))
	t.Must(bus.PublishOneWay(t.ctx, jobs, msg("one-way")))
	receipt, err := bus.PublishAsync(t.ctx, jobs, msg("receipt"))
	t.Must(err)
	t.Must(bus.PublishCallback(t.ctx, jobs, func(error) { calledBack.Store(true) }, msg("callback")))
	t.await("a send", sending.Load)

	t.check(receipt.Wait(t.within(50*time.Millisecond)) != nil, "a receipt was confirmed before the broker had the message")
	t.check(bus.Flush(t.within(50*time.Millisecond)) != nil, "Flush returned nil before the broker had the messages")
	t.check(!calledBack.Load(), "a callback ran before the broker had the message")
	g.open()
	t.Must(receipt.Wait(t.ctx))
	t.await("the callback", calledBack.Load)
	t.holds(bus, jobs, "one-way", "receipt", "callback")
}

func buffersPushBack(t *T) {
	g := t.gate()
	bus := t.Open(onSend(func(ctx context.Context, _ []*driver.Record, _ sendFunc) error {
		_ = g.hold(ctx, nil) // Either way, the load never reaches the broker.
		return driver.Refused(errInjected)
	}))
	large := &core.Message{Body: make([]byte, core.DefaultMaxBody)}
	for range 256 {
		if _, err := bus.PublishAsync(t.within(300*time.Millisecond), jobs, large); err != nil {
			t.is("PublishAsync into a full buffer", err, context.DeadlineExceeded)
			return
		}
	}
	t.Errorf("the bus took 256 MB while the broker took nothing")
}

func callerKeepsItsMessage(t *T) {
	bus := t.Open()
	m := &core.Message{Headers: map[string]string{"h": "first"}, Body: []byte("first")}
	before := m.Clone()
	t.publish(bus, jobs, m)
	_, err := bus.PublishAsync(t.ctx, jobs, m)
	t.Must(err)
	t.sameMessage(m, before)
	t.check(m.Time.IsZero(), "Publish set the caller's Time")

	m.Headers["h"] = "later"
	copy(m.Body, "later")
	got := t.take(t.subscribe(bus, jobs), 2)
	for _, m := range got {
		equal(t, "header and body", m.Headers["h"]+" "+string(m.Body), "first first")
		t.check(m.ID != "" && !m.Time.IsZero(), "delivered with ID %q and Time %v", m.ID, m.Time)
	}
	t.check(got[0].ID != got[1].ID, "two publishes got the one ID %q", got[0].ID)
}

func resendKeepsFreshID(t *T) {
	var sent list[string]
	bus := t.Open(onSend(func(_ context.Context, records []*driver.Record, send sendFunc) error {
		if sent.add(records[0].ID); sent.len() == 1 {
			return errors.Join(send(records), errInjected) // stored, but the confirm is lost
		}
		return send(records)
	}))
	t.publish(bus, jobs, &core.Message{})
	ids := slices.Compact(sent.all())
	t.check(sent.len() > 1 && len(ids) == 1 && ids[0] != "", "sent with IDs %q, want one ID more than once", sent.all())
	equal(t, "delivered ID", t.receive(t.subscribe(bus, jobs)).ID, ids[0])
}
