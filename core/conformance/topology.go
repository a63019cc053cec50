package conformance

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var topologyCases = []Case{
	newCase("topology/verify-lists-what-is-missing", verifyListsWhatIsMissing, 31),
	newCase("topology/verify-uses-what-exists", verifyUsesWhatExists, 31),
	newCase("topology/attach-to-a-queue", attachToAQueue, 31),
	newCase("topology/attach-to-a-topic", attachToATopic, 31),
	newCase("topology/attach-creates-nothing", attachCreatesNothing, 31),
}

func verifyListsWhatIsMissing(t *T) {
	owner := t.Open()
	t.declare(owner, billing) // so that only the queue is missing
	bus := t.openAt(t.URL("topology=verify"))
	main := t.objects(bus, jobs)[0]
	for what, err := range map[string]error{
		"Subscribe": t.subscribeError(bus, jobs),
		"Declare":   bus.Declare(t.ctx, jobs),
		"Publish":   bus.Publish(t.ctx, jobs, msg("m")),
	} {
		t.is(what, err, core.ErrNotFound)
		missing, ok := errors.AsType[*core.MissingError](err)
		t.check(ok && slices.ContainsFunc(missing.Objects, func(o core.Object) bool { return o.Name == main.Name }),
			"%s: %v does not list %q", what, err, main.Name)
	}
	t.sameIDs("listed", t.listed(owner), []string{core.NameOf(orders), core.NameOf(billing)})
	t.is("a second try", t.subscribeError(t.openAt(t.URL("topology=verify")), jobs), core.ErrNotFound)
}

func verifyUsesWhatExists(t *T) {
	// Use makes the retries, delays and dead letters that verify also asks for.
	owner := t.Open()
	w := t.watch(owner, jobs, func(_ context.Context, m *core.Message) error {
		if m.ID == "far off" {
			return core.RetryAfter(year/2, errHandler)
		}
		return errHandler
	}, tries(2))
	t.publish(owner, jobs, msg("dead"), msg("far off"))
	t.await("two retries and a dead letter", func() bool { return w.stats().Retried == 2 && w.stats().DeadLettered == 1 })
	w.stop()

	bus := t.openAt(t.URL("topology=verify"))
	before := t.listed(owner)
	t.publish(bus, jobs, pair()...)
	t.watch(bus, jobs, failFirst(1), quickly).exactly("free", "keyed")
	t.sameIDs("listed", t.listed(owner), before)
}

// foreign creates a destination that holds one message if it is a queue, and
// returns the broker's name for it. It goes straight to the driver, so that the
// destination is in no namespace and no catalog, as someone else's would be.
func (t *T) foreign(kind driver.Kind) string {
	var d driver.Driver
	t.openAt(t.URL("namespace="), core.WithDriverWrapper(func(opened driver.Driver) driver.Driver {
		d = opened
		return d
	}))
	src := driver.Source{Destination: driver.Destination{Kind: kind, Name: t.namespace + "-foreign"}}
	spec, err := d.Declare(t.ctx, src, driver.Spec{Shards: 1, Shared: true})
	t.Must(err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), teardownTimeout)
		defer cancel()
		if !d.Traits().Delete || d.Delete(ctx, src, spec) != nil {
			t.left.add(d.Objects(src, spec)...)
		}
	})
	t.Must(d.Send(t.ctx, src.Destination, spec, []*driver.Record{{ID: "from the owner", Shard: driver.AnyShard}}))
	return d.Objects(src, spec)[0].Name
}

func attachToAQueue(t *T) {
	attached := core.AttachQueue(t.foreign(driver.Queue))
	bus, msgs := t.Open(), series("m", 20, "k", "")
	t.publish(bus, attached, msgs...)
	w := t.watch(bus, attached, stumble, quickly)
	w.exactly(append(idsOf(msgs), "from the owner")...)
	w.serial()
	w.stop()
	t.holds(t.Open(), attached) // It keeps its place.
}

func attachToATopic(t *T) {
	attached := core.AttachTopic(t.foreign(driver.Topic))
	w := t.watch(t.Open(), attached.Live(), nil)
	w.to = attached
	t.publish(t.Open(), attached, pair()...)
	w.exactly("free", "keyed")
}

func attachCreatesNothing(t *T) {
	bus, absent := t.Open(), core.AttachQueue(t.namespace+"-absent")
	for range 2 {
		t.is("Subscribe", t.subscribeError(bus, absent), core.ErrNotFound)
		t.is("Publish", bus.Publish(t.ctx, absent, msg("m")), core.ErrNotFound)
	}
}
