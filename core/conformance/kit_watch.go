package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
)

// A sentinel is published after the messages of a case. Once it has come
// through, whatever has not is taken to be absent.
const sentinelPrefix = "sentinel-"

var errRunning = errors.New("the handler has not returned")

// call is one run of a handler.
type call struct {
	*core.Message
	member     *core.Router
	start, end time.Time
	err        error
}

// watcher records the calls of a source's members, in the order they start.
type watcher struct {
	t      *T
	bus    *core.Bus
	from   core.Source
	to     core.Destination
	router *core.Router // the first member
	// use is the members' middleware, and sentinel what passes their filter.
	use      []core.Middleware
	sentinel core.Message

	mu        sync.Mutex
	calls     []*call
	sentinels map[string]bool
}

// watch starts a router with one route. A nil handler accepts everything.
func (t *T) watch(bus *core.Bus, from core.Source, h core.Handler, opts ...core.SubscribeOption) *watcher {
	return t.watchWith(nil, bus, from, h, opts...)
}

// watchWith is watch behind middleware, so it records only what gets through.
func (t *T) watchWith(use []core.Middleware, bus *core.Bus, from core.Source, h core.Handler, opts ...core.SubscribeOption) *watcher {
	w := t.newWatcher(bus, from)
	w.use = use
	w.router = w.join(bus, h, opts...)
	return w
}

func (t *T) newWatcher(bus *core.Bus, from core.Source) *watcher {
	w := &watcher{t: t, bus: bus, from: from, to: orders, sentinels: map[string]bool{}}
	if q, ok := from.(core.Queue); ok {
		w.to = q
	} else if core.NameOf(from) == core.NameOf(jobs) {
		w.to = jobs
	}
	return w
}

// join adds a member.
func (w *watcher) join(bus *core.Bus, h core.Handler, opts ...core.SubscribeOption) *core.Router {
	router := core.NewRouter(bus)
	router.Use(w.use...)
	router.Handle(w.from, w.record(router, h), opts...)
	if err := router.Start(w.t.ctx); err != nil {
		w.t.Fatalf("Start on %s: %v", core.NameOf(w.from), err)
	}
	return router
}

func (w *watcher) record(member *core.Router, h core.Handler) core.Handler {
	return func(ctx context.Context, m *core.Message) error {
		c := &call{Message: m.Clone(), member: member, err: errRunning}
		w.mu.Lock()
		if strings.HasPrefix(m.ID, sentinelPrefix) {
			w.sentinels[m.ID] = true
			w.mu.Unlock()
			return nil
		}
		c.start = time.Now()
		w.calls = append(w.calls, c)
		w.mu.Unlock()

		err := errHandler // in case of a panic
		defer func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			c.end, c.err = time.Now(), err
		}()
		if h == nil {
			err = nil
		} else {
			err = h(ctx, m)
		}
		return err
	}
}

func (w *watcher) stop() { w.t.Must(w.router.Shutdown(w.t.ctx)) }

func (w *watcher) stats() core.SubscriptionStats { return w.router.Stats(w.from) }

func (w *watcher) where(keep func(call) bool) (calls []call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.calls {
		if keep(*c) {
			calls = append(calls, *c)
		}
	}
	return calls
}

func (w *watcher) all() []call { return w.where(func(call) bool { return true }) }

func (w *watcher) of(id string) []call { return w.where(func(c call) bool { return c.ID == id }) }

func (w *watcher) running() []call { return w.where(func(c call) bool { return c.end.IsZero() }) }

func (w *watcher) successes() []call { return w.where(func(c call) bool { return c.err == nil }) }

// handled returns the ID of each call that returned nil.
func (w *watcher) handled() []string { return callIDs(w.successes()) }

func callIDs(calls []call) []string {
	ids := make([]string, len(calls))
	for i, c := range calls {
		ids[i] = c.ID
	}
	return ids
}

// await waits until each of the messages has been handled with success.
func (w *watcher) await(ids ...string) {
	if !w.t.poll(func() bool { return len(without(ids, w.handled())) == 0 }) {
		missing := without(ids, w.handled())
		w.t.Fatalf("out of time: %s has not handled %d of %d messages: %s", core.NameOf(w.from), len(missing), len(ids), brief(missing))
	}
}

// awaitCalls waits until n calls have started for a message.
func (w *watcher) awaitCalls(id string, n int) []call {
	if !w.t.poll(func() bool { return len(w.of(id)) >= n }) {
		w.t.Fatalf("out of time: %.40q had %d calls, want %d", id, len(w.of(id)), n)
	}
	return w.of(id)
}

// flush sends a sentinel through each shard, and two with no key.
func (w *watcher) flush() {
	var sentinels []*core.Message
	for _, key := range append(spread(shards, shards), "", "") {
		m := w.sentinel.Clone()
		m.ID, m.Key = sentinelPrefix+core.NewID(), key
		sentinels = append(sentinels, m)
	}
	w.t.publish(w.bus, w.to, sentinels...)
	w.t.await("the sentinels on "+core.NameOf(w.from), func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !slices.ContainsFunc(sentinels, func(m *core.Message) bool { return !w.sentinels[m.ID] })
	})
}

// exactly checks that these messages, and no others, succeed once each.
func (w *watcher) exactly(ids ...string) {
	w.await(ids...)
	w.flush()
	w.t.sameIDs("handled by "+core.NameOf(w.from), w.handled(), ids)
}

// attempts checks the Attempt of every call for a message.
func (w *watcher) attempts(id string, want ...int) {
	var got []int
	for _, c := range w.of(id) {
		got = append(got, c.Attempt)
	}
	w.t.check(slices.Equal(got, want), "%.40q had attempts %v, want %v", id, got, want)
}

// waited checks the least time between a message's call n-1 and call n, counted from 0.
func (w *watcher) waited(id string, n int, least time.Duration) {
	calls := w.awaitCalls(id, n+1)
	// Times on the wire are in milliseconds.
	gap := calls[n].start.Sub(calls[n-1].end) + 2*time.Millisecond
	w.t.check(gap >= least, "call %d of %q came after %v, want at least %v", n+1, id, gap, least)
}

// ordered checks that no message first starts, or first succeeds, ahead of an
// earlier one of its key. It allows the repeats that follow a fault.
func (w *watcher) ordered() {
	for _, calls := range [][]call{w.all(), w.successes()} {
		seen, last := map[string]bool{}, map[string]string{}
		for _, c := range calls {
			if c.Key != "" && !seen[c.ID] {
				w.t.check(c.ID > last[c.Key], "key %q: %q came after %q", c.Key, c.ID, last[c.Key])
				seen[c.ID], last[c.Key] = true, c.ID
			}
		}
	}
}

// serial checks order, and that the calls of a key never overlap.
func (w *watcher) serial() {
	w.ordered()
	last := map[string]call{}
	for _, c := range w.all() {
		if before, ok := last[c.Key]; ok && c.Key != "" {
			w.t.check(!before.end.IsZero() && !before.end.After(c.start), "key %q: %q started while %q was running", c.Key, c.ID, before.ID)
		}
		last[c.Key] = c
	}
}

// awaitShare waits until a member has handled a message that has a key, or one that has none.
func (w *watcher) awaitShare(member *core.Router, withKey bool) {
	w.t.await("a member to get its share", func() bool {
		return slices.ContainsFunc(w.successes(), func(c call) bool { return c.member == member && (c.Key != "") == withKey })
	})
}
