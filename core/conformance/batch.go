package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
)

var batchCases = []Case{
	newCase("batch/up-to-a-size-or-a-wait", batchUpToASizeOrAWait, 21),
	newCase("batch/fails-single-messages", batchFailsSingleMessages, 9, 11, 12, 21),
	newCase("batch/error-or-panic-fails-all", batchErrorFailsAll, 11, 21),
	newCase("batch/middleware-sees-each-message", batchMiddlewareSeesEachMessage, 21, 22),
	newCase("batch/shutdown-waits", batchShutdownWaits, 15, 21),
}

// watchBatches calls h for each message of a batch on jobs, after before has accepted the batch.
func (t *T) watchBatches(bus *core.Bus, before core.BatchHandler, h core.Handler, opts ...core.SubscribeOption) *watcher {
	w := t.newWatcher(bus, jobs)
	w.router = core.NewRouter(bus)
	each := w.record(w.router, h)
	w.router.HandleBatch(jobs, func(ctx context.Context, msgs []*core.Message) error {
		if err := before(ctx, msgs); err != nil {
			return err
		}
		failed := core.BatchErrors{}
		for i, m := range msgs {
			if err := each(ctx, m); err != nil {
				failed[i] = err
			}
		}
		if len(failed) > 0 {
			return failed
		}
		return nil
	}, opts...)
	t.Must(w.router.Start(t.ctx))
	return w
}

func batchUpToASizeOrAWait(t *T) {
	bus, msgs := t.Open(), series("m", 55)
	t.publish(bus, jobs, msgs...)
	var sizes list[int]
	w := t.watchBatches(bus, func(_ context.Context, batch []*core.Message) error {
		sizes.add(len(batch))
		return nil
	}, nil, core.BatchLimit(10, 300*time.Millisecond))
	w.exactly(idsOf(msgs)...) // The last five come only by the wait.
	equal(t, "largest batch", slices.Max(sizes.all()), 10)
	t.check(slices.Min(sizes.all()) > 0, "a batch was empty")
}

func batchFailsSingleMessages(t *T) {
	bus, msgs := t.Open(), series("m", 40, mixed()...)
	t.publish(bus, jobs, append(slices.Clone(msgs), msg("poison"))...)
	w := t.watchBatches(bus, func(_ context.Context, batch []*core.Message) error {
		seen := map[string]bool{}
		for _, m := range batch {
			t.check(m.Key == "" || !seen[m.Key], "key %q is twice in a batch", m.Key)
			seen[m.Key] = true
		}
		return nil
	}, func(ctx context.Context, m *core.Message) error {
		if m.ID == "poison" {
			return reject(ctx, m)
		}
		return stumble(ctx, m)
	}, core.BatchLimit(8, 10*time.Millisecond), quickly)
	w.exactly(idsOf(msgs)...)
	w.serial()
	w.attempts("m0002", 1)
	w.attempts("m0003", 1, 2)
	t.died(t.deadLetters(bus, jobs, 1)[0], jobs, 1, errHandler.Error())
}

func batchErrorFailsAll(t *T) {
	bus := t.Open()
	t.publish(bus, jobs, pair()...)
	w := t.watchBatches(bus, func(_ context.Context, batch []*core.Message) error {
		for _, m := range batch {
			switch m.Attempt {
			case 1:
				return errHandler
			case 2:
				panic("the case's own panic")
			}
		}
		return nil
	}, nil, core.BatchLimit(2, 50*time.Millisecond), quickly)
	w.await("free", "keyed")
	t.sameIDs("handled", w.handled(), []string{"free", "keyed"})
	for _, c := range w.successes() {
		t.check(c.Attempt >= 3, "%q was handled at attempt %d", c.ID, c.Attempt)
	}
}

func batchMiddlewareSeesEachMessage(t *T) {
	bus, msgs := t.Open(), series("m", 10, mixed()...)
	t.publish(bus, jobs, slices.Concat(msgs, msgs)...)
	w, router := t.newWatcher(bus, jobs), core.NewRouter(bus)
	router.Use(t.deduplicate(dedup.NewMemoryStore())...)
	each := w.record(router, nil)
	router.HandleBatch(jobs, func(ctx context.Context, batch []*core.Message) (err error) {
		for _, m := range batch {
			err = errors.Join(err, each(ctx, m))
		}
		return err
	}, core.BatchLimit(8, 10*time.Millisecond))
	t.Must(router.Start(t.ctx))
	w.exactly(idsOf(msgs)...)
}

func batchShutdownWaits(t *T) {
	bus, g := t.Open(), t.gate()
	w := t.watchBatches(bus, func(context.Context, []*core.Message) error { return nil }, g.hold, core.BatchLimit(5, 10*time.Millisecond))
	t.publish(bus, jobs, msg("m"))
	w.awaitCalls("m", 1)
	time.AfterFunc(200*time.Millisecond, g.open)
	w.stop()
	t.sameIDs("handled when Shutdown returned", w.handled(), []string{"m"})
	t.holds(bus, jobs)
}
