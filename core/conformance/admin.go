package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

var adminCases = []Case{
	newCase("admin/list", adminList, 31),
	newCase("admin/inspect", adminInspect),
	newCase("admin/peek-consumes-nothing", peekConsumesNothing),
	newCase("admin/purge", adminPurge),
	newCase("admin/refuses-what-is-in-use-or-absent", refusesWhatIsInUseOrAbsent),
	newCase("admin/redrive-by-id-and-all", redriveByIDAndAll, 12, 13),
}

func (t *T) listed(bus *core.Bus) (names []string) {
	infos, err := bus.List(t.ctx)
	t.Must(err)
	for _, info := range infos {
		names = append(names, core.NameOf(info.Resource))
	}
	return names
}

func (t *T) redrive(bus *core.Bus, origin core.Source, ids ...string) int {
	var n int
	t.idle("Redrive", func() (err error) {
		n, err = bus.Redrive(t.ctx, origin, ids...)
		return err
	})
	return n
}

func adminList(t *T) {
	bus, other := t.Open(), t.Open()
	t.sameIDs("listed in a new namespace", t.listed(other), nil)
	t.declare(bus, billing)
	t.holds(bus, jobs)
	// No retries, delays or dead letters, since nothing has needed them.
	t.sameIDs("listed", t.listed(other), []string{core.NameOf(jobs), core.NameOf(orders), core.NameOf(billing)})
}

// awaitCount allows a figure to be unknown, or to lag, but not to stay wrong.
func (t *T) awaitCount(what string, want core.Count, get func() core.Count) {
	var got core.Count
	if !t.poll(func() bool { got = get(); return !got.Known() || got == want }) {
		t.Fatalf("%s stays at %d, want %d or unknown", what, got, want)
	}
}

func adminInspect(t *T) {
	bus, msgs := t.Open(), series("m", 10, mixed()...)
	t.declare(bus, billing)
	t.publish(bus, orders, msgs...)
	group := func() core.Info { return t.inspect(bus, billing) }
	equal(t, "shards", group().Shards, shards)
	t.check(time.Since(group().Created).Abs() < time.Hour, "created at %v", group().Created)
	t.awaitCount("backlog", 10, func() core.Count { return group().Backlog })
	t.awaitCount("consumers", 0, func() core.Count { return group().Consumers })
	t.awaitCount("published", 10, func() core.Count { return t.inspect(bus, orders).Published })

	t.watch(t.Open(), billing, nil).await(idsOf(msgs)...)
	t.awaitCount("backlog", 0, func() core.Count { return group().Backlog })
	t.awaitCount("consumers", 1, func() core.Count { return group().Consumers })
}

func peekConsumesNothing(t *T) {
	bus, msgs := t.Open(), series("m", 10, mixed()...)
	t.publish(bus, jobs, msgs...)
	t.sameMessages(t.peek(bus, jobs), msgs)
	some, err := bus.Peek(t.ctx, jobs, 3)
	t.Must(err)
	equal(t, "messages under a limit of 3", len(some), 3)

	w := t.watch(bus, jobs, nil)
	w.await(idsOf(msgs)...)
	w.serial()
	w.stop()
	w.attempts(msgs[0].ID, 1)
	t.sameIDs("seen after all were acked", idsOf(t.peek(bus, jobs)), nil)
}

// idle repeats an operation for as long as the broker still counts a member that has left.
func (t *T) idle(what string, operation func() error) {
	var err error
	if !t.poll(func() bool { err = operation(); return !errors.Is(err, core.ErrInUse) }) || err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func adminPurge(t *T) {
	bus, msgs := t.Open(), series("m", 10, mixed()...)
	t.declare(bus, billing, shipping)
	t.publish(bus, orders, msgs...)
	t.publish(bus, jobs, msgs...)
	t.Must(bus.Purge(t.ctx, billing))
	t.Must(bus.Purge(t.ctx, jobs))
	t.publish(bus, jobs, msg("after"))
	t.holds(bus, jobs, "after")
	t.holds(bus, billing)
	t.holds(bus, shipping, idsOf(msgs)...)
}

func refusesWhatIsInUseOrAbsent(t *T) {
	bus := t.Open()
	_, err := bus.Inspect(t.ctx, jobs)
	t.is("Inspect of what was never declared", err, core.ErrNotFound)
	t.is("Purge of what was never declared", bus.Purge(t.ctx, jobs), core.ErrNotFound)

	member := t.watch(t.Open(), billing, nil)
	member.flush()
	t.is("Purge under a member", bus.Purge(t.ctx, billing), core.ErrInUse)
	if bus.Capabilities().Delete {
		t.is("Delete of what was never declared", bus.Delete(t.ctx, jobs), core.ErrNotFound)
		t.is("Delete under a member", bus.Delete(t.ctx, billing), core.ErrInUse)
		t.is("Delete of its topic", bus.Delete(t.ctx, orders), core.ErrInUse)
	}
	if bus.Capabilities().Replay {
		t.is("Seek under a member", bus.Seek(t.ctx, billing, core.Earliest()), core.ErrInUse)
	}
	member.exactly()
}

func redriveByIDAndAll(t *T) {
	bus, mended, msgs := t.Open(), t.gate(), series("m", 4, "", "k")
	ids := idsOf(msgs)
	other := t.watch(bus, shipping, nil)
	w := t.watch(bus, billing, func(ctx context.Context, m *core.Message) error {
		if mended.isOpen() {
			return nil
		}
		return reject(ctx, m)
	})
	t.publish(bus, orders, msgs...)
	t.await("four dead letters", func() bool { return w.stats().DeadLettered == 4 })
	t.sameMessages(t.peek(bus, core.DeadLetters(billing)), msgs)
	mended.open()

	_, err := bus.Redrive(t.ctx, billing, ids[0], "no such ID")
	t.is("Redrive of an ID that is not there", err, core.ErrNotFound)
	equal(t, "redriven by ID", t.redrive(bus, billing, ids[1], ids[2]), 2)
	w.exactly(ids[1], ids[2])
	t.sameIDs("still dead", idsOf(t.peek(bus, core.DeadLetters(billing))), []string{ids[0], ids[3]})
	equal(t, "redriven in all", t.redrive(bus, billing), 2)
	w.exactly(ids...)
	t.sameIDs("still dead", idsOf(t.peek(bus, core.DeadLetters(billing))), nil)
	for _, c := range w.successes() {
		_, dead := core.DeadLetterOf(c.Message)
		t.check(c.Attempt == 1 && !dead, "%q came back with Attempt %d, marked dead: %t", c.ID, c.Attempt, dead)
		t.sameMessage(c.Message, msgs[slices.Index(ids, c.ID)])
	}
	other.exactly(ids...)
}
