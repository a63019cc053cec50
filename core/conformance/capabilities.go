package conformance

import (
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

// Each asserts the capability if the backend declares it, and its refusal if not.
var capabilityCases = []Case{
	newCase("capability/replay-starts-a-group", replayStartsAGroup),
	newCase("capability/replay-moves-a-group", replayMovesAGroup),
	newCase("capability/delete-a-queue", deleteAQueue),
	newCase("capability/delete-a-group-and-a-topic", deleteAGroupAndATopic),
}

func replayStartsAGroup(t *T) {
	bus, msgs := t.Open(), series("m", 10, mixed()...)
	t.declare(bus, billing)
	t.publish(bus, orders, msgs...)
	if !bus.Capabilities().Replay {
		t.is("StartAt", t.subscribeError(bus, shipping, core.StartAt(core.Earliest())), errors.ErrUnsupported)
		t.check(!slices.Contains(t.listed(bus), core.NameOf(shipping)), "the refused group was created")
		return
	}
	t.holds(bus, billing, idsOf(msgs)...)
	first := t.watch(bus, shipping, nil, core.StartAt(core.Earliest()))
	first.exactly(idsOf(msgs)...)
	first.serial()
	first.stop()
	// It applies only to a new group.
	t.watch(bus, shipping, nil, core.StartAt(core.Earliest())).exactly()
}

func replayMovesAGroup(t *T) {
	bus, early, late := t.Open(), series("early", 5, mixed()...), series("late", 5, mixed()...)
	t.declare(bus, billing)
	t.publish(bus, orders, early...)
	if !bus.Capabilities().Replay {
		t.is("Seek", bus.Seek(t.ctx, billing, core.AtTime(time.Now())), errors.ErrUnsupported)
		t.holds(bus, billing, idsOf(early)...)
		return
	}
	t.holds(bus, billing, idsOf(early)...)
	cursor := t.inspect(bus, billing).Position.Cursor()
	t.pause(250 * time.Millisecond) // The broker's clock may differ a little.
	between := time.Now()
	t.pause(250 * time.Millisecond)
	t.publish(bus, orders, late...)
	t.holds(bus, billing, idsOf(late)...)

	for _, move := range []struct {
		to   core.Position
		want []*core.Message
	}{{core.AtCursor(cursor), late}, {core.AtTime(between), late}, {core.Earliest(), slices.Concat(early, late)}} {
		t.idle("Seek", func() error { return bus.Seek(t.ctx, billing, move.to) })
		t.holds(bus, billing, idsOf(move.want)...)
	}
}

func deleteAQueue(t *T) {
	bus := t.Open()
	w := t.watch(bus, jobs, reject)
	t.publish(bus, jobs, msg("dead"))
	t.await("a dead letter", func() bool { return w.stats().DeadLettered == 1 })
	w.stop()
	t.publish(bus, jobs, pair()...)
	if !bus.Capabilities().Delete {
		t.is("Delete", bus.Delete(t.ctx, jobs), errors.ErrUnsupported)
		t.holds(bus, jobs, "free", "keyed")
		return
	}
	t.idle("Delete", func() error { return bus.Delete(t.ctx, jobs) })
	t.sameIDs("listed", t.listed(t.Open()), nil)
	t.publish(bus, jobs, msg("anew"))
	t.holds(bus, jobs, "anew")
	t.holds(bus, core.DeadLetters(jobs))
}

func deleteAGroupAndATopic(t *T) {
	bus := t.Open()
	t.declare(bus, billing, shipping)
	t.publish(bus, orders, pair()...)
	if !bus.Capabilities().Delete {
		t.is("Delete of a group", bus.Delete(t.ctx, billing), errors.ErrUnsupported)
		t.is("Delete of a topic", bus.Delete(t.ctx, orders), errors.ErrUnsupported)
		t.holds(bus, billing, "free", "keyed")
		return
	}
	t.Must(bus.Delete(t.ctx, billing))
	t.sameIDs("listed", t.listed(bus), []string{core.NameOf(orders), core.NameOf(shipping)})
	t.holds(bus, billing) // a new group, which starts now
	t.holds(bus, shipping, "free", "keyed")
	t.idle("Delete", func() error { return bus.Delete(t.ctx, orders) })
	t.sameIDs("listed", t.listed(bus), nil)
}
