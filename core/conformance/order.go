package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var orderCases = []Case{
	newCase("order/one-key-behind-a-slow-handler", oneKeyBehindASlowHandler, 9),
	newCase("order/through-retries", orderThroughRetries, 9, 11),
	newCase("order/through-resends", orderThroughResends, 9),
	newCase("order/later-ack-keeps-earlier-message", laterAckKeepsEarlierMessage, 6, 9),
	newCase("order/dead-letter-releases-key", deadLetterReleasesKey, 9, 12),
}

func oneKeyBehindASlowHandler(t *T) {
	bus, g, msgs := t.Open(), t.gate(), series("m", 100, "k")
	w := t.watch(bus, jobs, func(ctx context.Context, m *core.Message) error {
		time.Sleep(time.Millisecond)
		return g.hold(ctx, m)
	})
	for batch := range slices.Chunk(msgs, 5) {
		t.publish(bus, jobs, batch...) // It must not wait for the handler.
	}
	g.open()
	w.exactly(idsOf(msgs)...)
	w.serial()
}

// stumble fails the first attempt of one message in ten.
func stumble(_ context.Context, m *core.Message) error {
	if m.Attempt == 1 && strings.HasSuffix(m.ID, "3") {
		return errHandler
	}
	return nil
}

func orderThroughRetries(t *T) {
	bus, msgs := t.Open(), series("m", 200, spread(3, shards)...)
	w := t.watch(bus, billing, stumble, quickly)
	t.publish(bus, orders, msgs...)
	w.exactly(idsOf(msgs)...)
	w.serial()
}

func orderThroughResends(t *T) {
	var sends atomic.Int32
	bus := t.Open(onSend(func(_ context.Context, records []*driver.Record, send sendFunc) error {
		switch sends.Add(1) {
		case 1:
			return driver.NotSent(errInjected)
		case 2:
			return errors.Join(send(records[:(len(records)+1)/2]), errInjected)
		case 4:
			return errors.Join(send(records), errInjected)
		}
		return send(records)
	}))
	msgs := series("m", 120, spread(3, shards)...)
	for half := range slices.Chunk(msgs, 60) {
		for _, m := range half {
			_, err := bus.PublishAsync(t.ctx, jobs, m)
			t.Must(err)
		}
		t.Must(bus.Flush(t.ctx))
	}
	w := t.watch(bus, jobs, nil)
	w.await(idsOf(msgs)...)
	w.serial()
}

func laterAckKeepsEarlierMessage(t *T) {
	bus := t.openAt(t.URL("shards=1"))
	t.publish(bus, jobs, keyed("k", "m1"), keyed("k", "m2"), keyed("other", "m3"))
	sub := t.subscribe(bus, jobs)
	for range 2 {
		d := t.receive(sub)
		t.check(d.ID != "m2", "m2 was offered while m1 was unsettled")
		if d.ID != "m1" {
			d.Ack()
		}
	}
	t.Must(sub.Close(t.ctx))
	w := t.watch(t.Open(), jobs, nil)
	w.await("m1", "m2") // On a log, m3 comes again too.
	w.serial()
}

func deadLetterReleasesKey(t *T) {
	bus, mended := t.Open(), t.gate()
	w := t.watch(bus, jobs, only("m1", func(context.Context, *core.Message) error {
		if mended.isOpen() {
			return nil
		}
		return errHandler
	}), tries(2))
	t.publish(bus, jobs, keyed("k", "m1"), keyed("k", "m2"))
	w.await("m2")
	w.attempts("m1", 1, 2)
	w.serial()

	mended.open()
	equal(t, "redriven", t.redrive(bus, jobs), 1)
	w.exactly("m1", "m2")
	equal(t, "key of the redriven message", w.of("m1")[2].Key, "k")
}
