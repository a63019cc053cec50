package conformance

import (
	"context"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
)

var lifecycleCases = []Case{
	newCase("lifecycle/calls-obey-their-context", callsObeyTheirContext, 26),
	newCase("lifecycle/open-obeys-its-context", openObeysItsContext, 26).needs(NeedsNetwork),
	newCase("lifecycle/close-is-idempotent-and-final", closeIsIdempotentAndFinal, 28),
	newCase("lifecycle/neighbours-are-undisturbed", neighboursAreUndisturbed, 28),
	newCase("lifecycle/nothing-leaks", nothingLeaks, 25, 28).alone(),
}

func callsObeyTheirContext(t *T) {
	bus := t.Open()
	// The context of a start bounds only the start.
	starting, started := context.WithCancel(t.ctx)
	sub, err := bus.Subscribe(starting, jobs)
	started()
	t.Must(err)

	_, err = sub.Receive(t.within(50 * time.Millisecond))
	t.is("Receive", err, context.DeadlineExceeded)
	t.is("Publish", bus.Publish(starting, orders, msg("m")), context.Canceled)
	t.is("Declare", bus.Declare(starting, billing), context.Canceled)
	_, err = bus.Subscribe(starting, shipping)
	t.is("Subscribe", err, context.Canceled)

	t.publish(bus, jobs, msg("m"))
	equal(t, "received afterwards", t.receive(sub).ID, "m")
}

func openObeysItsContext(t *T) {
	silent := withHosts(t.URL(), t.listen(false))
	err := t.promptly("Open", 300*time.Millisecond, func(ctx context.Context) error { return t.openError(ctx, silent) })
	t.check(err != nil, "Open succeeded on a server that never answers")
}

func closeIsIdempotentAndFinal(t *T) {
	bus := t.Open()
	sub := t.subscribe(bus, billing)
	receiving := t.Go(func() {
		_, err := sub.Receive(t.ctx)
		t.is("a blocked Receive", err, core.ErrClosed)
	})
	receipt, err := bus.PublishAsync(t.ctx, jobs, msg("queued"))
	t.Must(err)
	t.together(8, func(int) { t.Must(bus.Close(t.ctx)) })
	receiving()
	t.Must(receipt.Wait(t.ctx))
	t.Must(bus.Close(t.ctx))
	t.Must(sub.Close(t.ctx))

	t.is("Publish", bus.Publish(t.ctx, jobs, msg("m")), core.ErrClosed)
	t.is("PublishOneWay", bus.PublishOneWay(t.ctx, jobs, msg("m")), core.ErrClosed)
	t.is("Declare", bus.Declare(t.ctx, jobs), core.ErrClosed)
	t.is("Subscribe", t.subscribeError(bus, jobs), core.ErrClosed)
	t.is("Health", bus.Health(t.ctx), core.ErrClosed)
	_, err = bus.List(t.ctx)
	t.is("List", err, core.ErrClosed)
	t.holds(t.Open(), jobs, "queued")
}

func neighboursAreUndisturbed(t *T) {
	publisher, closing := t.Open(), t.Open()
	steady := t.watch(t.Open(), shipping, nil)
	first := t.watch(closing, billing, nil)
	t.publish(publisher, orders, msg("m1"))
	first.await("m1")
	t.Must(closing.Close(t.ctx))
	t.publish(publisher, orders, msg("m2"))
	steady.await("m2")
	t.holds(t.Open(), billing, "m2")
	steady.exactly("m1", "m2")
}

// sockets counts the process's own, where the system shows them.
func sockets() (n int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

func nothingLeaks(t *T) {
	bad := t.URL("no_such_option=1")
	if t.suite.has(NeedsNetwork) {
		bad = withHosts(t.URL(), t.listen(true))
	}
	cycle := func(busy bool) {
		bus := t.Open()
		t.publish(bus, orders, msg("m"))
		if busy {
			t.watch(bus, orders.Live(), nil).flush()
			t.echoService(bus)
		}
		t.Must(bus.Close(t.ctx))
		t.check(t.openError(t.within(50*time.Millisecond), bad) != nil, "Open succeeded where there is no broker")
	}
	cycle(true) // for whatever starts once in a process
	goroutines, open := runtime.NumGoroutine(), sockets()
	for i := range 30 {
		cycle(i%10 == 0)
	}
	// A proxy or a server in this process takes a moment to notice.
	patience := t.within(15 * time.Second)
	// The verdict is on the last look: a timer that fires is a goroutine for a moment.
	var goroutinesNow, openNow int
	t.poll(func() bool {
		goroutinesNow, openNow = runtime.NumGoroutine(), sockets()
		return goroutinesNow <= goroutines && openNow <= open || patience.Err() != nil
	})
	t.check(goroutinesNow <= goroutines, "goroutines grew from %d to %d", goroutines, goroutinesNow)
	t.check(openNow <= open, "sockets grew from %d to %d", open, openNow)
}
