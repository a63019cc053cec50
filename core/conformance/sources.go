package conformance

import (
	"context"
	"fmt"

	"github.com/ferry/ferry/core"
)

var sourceCases = []Case{
	newCase("sources/queue-keeps-from-first-publish", queueKeepsFromFirstPublish, 6),
	newCase("sources/each-group-gets-each-once", eachGroupGetsEachOnce, 6),
	newCase("sources/group-starts-when-declared", groupStartsWhenDeclared, 7),
	newCase("sources/subscribe-needs-no-sleep", subscribeNeedsNoSleep, 7),
	newCase("sources/only-an-ack-removes", onlyAnAckRemoves, 6),
	newCase("sources/live-reaches-every-subscriber", liveReachesEverySubscriber, 7),
	newCase("sources/live-keeps-and-repeats-nothing", liveKeepsAndRepeatsNothing, 31),
	newCase("sources/live-is-told-of-a-gap", liveIsToldOfAGap, 27),
}

func queueKeepsFromFirstPublish(t *T) {
	publisher, msgs := t.Open(), series("m", 200, mixed()...)
	t.publish(publisher, jobs, msgs...)
	t.Must(publisher.Close(t.ctx))
	t.holds(t.Open(), jobs, idsOf(msgs)...)
	t.holds(t.Open(), jobs)
}

func eachGroupGetsEachOnce(t *T) {
	bus, msgs := t.Open(), series("m", 200, mixed()...)
	running := t.watch(t.Open(), billing, nil)
	t.declare(bus, shipping)
	t.publish(bus, orders, msgs...)
	running.exactly(idsOf(msgs)...)
	t.holds(bus, shipping, idsOf(msgs)...)
}

func groupStartsWhenDeclared(t *T) {
	first := t.Open()
	t.publish(first, orders, series("before", 5, mixed()...)...)
	t.declare(first, billing)
	after := series("after", 5, mixed()...)
	t.publish(first, orders, after...)
	t.Must(first.Close(t.ctx))

	second := t.Open()
	t.declare(second, billing) // This must not move it.
	t.holds(second, billing, idsOf(after)...)
}

func subscribeNeedsNoSleep(t *T) {
	publisher, bus := t.Open(), t.Open()
	for round := range 3 {
		topic := core.Topic(fmt.Sprint("fresh", round))
		for _, from := range []core.Source{topic.Group("g"), topic.Live()} {
			msgs := series(core.NameOf(from), 3, append(spread(shards, shards), "")...)
			sub := t.subscribe(bus, from)
			t.publish(publisher, topic, msgs...)
			t.sameIDs("received", idsOf(t.take(sub, len(msgs))), idsOf(msgs))
			t.Must(sub.Close(t.ctx))
		}
	}
}

func onlyAnAckRemoves(t *T) {
	bus, msgs := t.Open(), series("m", 5, mixed()...)
	sub := t.subscribe(bus, jobs)
	t.publish(bus, jobs, msgs...)
	for range msgs {
		t.receive(sub)
	}
	t.Must(sub.Close(t.ctx))
	w := t.watch(t.Open(), jobs, nil)
	w.exactly(idsOf(msgs)...)
	for _, m := range msgs {
		w.attempts(m.ID, 1)
	}
}

func liveReachesEverySubscriber(t *T) {
	bus, msgs := t.Open(), series("m", 50, mixed()...)
	watchers := []*watcher{t.watch(bus, orders.Live(), nil), t.watch(bus, orders.Live(), nil), t.watch(t.Open(), orders.Live(), nil)}
	t.publish(bus, orders, msgs...)
	for _, w := range watchers {
		w.exactly(idsOf(msgs)...)
		w.serial()
	}
}

func liveKeepsAndRepeatsNothing(t *T) {
	bus := t.Open()
	first := t.watch(bus, orders.Live(), fail, tries(2))
	t.publish(bus, orders, keyed("k", "failed"), keyed("k", "next"))
	first.awaitCalls("next", 1)
	first.flush()
	first.attempts("failed", 1)
	first.stop()

	t.publish(bus, orders, msg("unheard"), keyed("k", "unheard too"))
	t.holds(bus, orders.Live())
	t.sameIDs("listed", t.listed(bus), []string{core.NameOf(orders)})
}

func liveIsToldOfAGap(t *T) {
	var e evictor
	var gaps list[error]
	w := t.watch(t.Open(e.option()), orders.Live(), nil, core.OnGap(func(reason error) { gaps.add(reason) }))
	w.flush()
	equal(t, "gaps before any fault", gaps.len(), 0)
	e.evict()
	t.await("the gap to be reported", func() bool { return gaps.len() > 0 })
	t.awaitLive(t.Open(), w)
}

// RetentionGap is an extra case for a backend whose own retention can delete
// unread messages. trim deletes all that a topic holds, as retention would.
func RetentionGap(trim func(ctx context.Context, topic core.Object) error) Case {
	return newCase("sources/retention-gap-is-reported", func(t *T) {
		bus := t.Open()
		t.declare(bus, billing)
		t.publish(bus, orders, series("deleted", 10, mixed()...)...)
		t.Must(trim(t.ctx, t.objects(bus, orders)[0]))
		kept := series("kept", 5, mixed()...)
		t.publish(bus, orders, kept...)

		var gaps list[error]
		t.watch(bus, billing, nil, core.OnGap(func(reason error) { gaps.add(reason) })).exactly(idsOf(kept)...)
		t.await("the gap to be reported", func() bool { return gaps.len() > 0 })
	}, 6)
}

// ForgottenOffsets is an extra case for a backend that expires the offsets of an
// idle group. forget does that to a group, given by its main object.
func ForgottenOffsets(forget func(ctx context.Context, group core.Object) error) Case {
	return newCase("sources/start-outlives-offsets", func(t *T) {
		bus := t.Open()
		t.publish(bus, orders, series("before", 5, mixed()...)...)
		t.declare(bus, billing)
		after := series("after", 5, mixed()...)
		t.publish(bus, orders, after...)
		t.Must(forget(t.ctx, t.objects(bus, billing)[0]))
		t.holds(t.Open(), billing, idsOf(after)...)
	}, 7)
}
