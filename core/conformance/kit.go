package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// Every case has its own namespace, so all can use the same names.
const (
	jobs   = core.Queue("jobs")
	orders = core.Topic("orders")
)

var (
	billing  = orders.Group("billing")
	shipping = orders.Group("shipping")

	errHandler = errors.New("the handler failed")
	// quickly retries without end, so that only a case that asks sees a dead letter.
	quickly = tries(core.Forever)
)

func tries(attempts int) core.SubscribeOption {
	return core.Redelivery(core.Backoff{Attempts: attempts, Initial: 10 * time.Millisecond, Max: 20 * time.Millisecond})
}

func newCase(name string, run func(*T), rules ...int) Case {
	return Case{Name: name, Rules: rules, Run: run}
}

func (c Case) alone() Case {
	c.Alone = true
	return c
}

func (c Case) needs(fixtures ...Fixture) Case {
	c.Needs = fixtures
	return c
}

func msg(id string) *core.Message { return keyed("", id) }

func keyed(key, id string) *core.Message {
	return &core.Message{ID: id, Key: key, Body: []byte(id)}
}

// series makes messages that take the keys in turn. Their IDs sort in publish order.
func series(prefix string, n int, keys ...string) []*core.Message {
	msgs := make([]*core.Message, n)
	for i := range msgs {
		msgs[i] = msg(fmt.Sprintf("%s%04d", prefix, i))
		if len(keys) > 0 {
			msgs[i].Key = keys[i%len(keys)]
		}
	}
	return msgs
}

// spread returns n keys that take the shards in turn.
func spread(n, shards int) []string {
	var keys []string
	for i := 0; len(keys) < n; i++ {
		if key := fmt.Sprint("k", i); driver.ShardOf(key, shards) == len(keys)%shards {
			keys = append(keys, key)
		}
	}
	return keys
}

// mixed returns keys for every shard, and no key.
func mixed() []string { return append(spread(2*shards, shards), "") }

func idsOf(msgs []*core.Message) []string {
	ids := make([]string, len(msgs))
	for i, m := range msgs {
		ids[i] = m.ID
	}
	return ids
}

func reject(context.Context, *core.Message) error { return core.Permanent(errHandler) }

func fail(context.Context, *core.Message) error { return errHandler }

// failFirst fails each message's first n attempts.
func failFirst(n int) core.Handler {
	return func(_ context.Context, m *core.Message) error {
		if m.Attempt <= n {
			return errHandler
		}
		return nil
	}
}

// only applies h to the message with that ID, and accepts the rest.
func only(id string, h core.Handler) core.Handler {
	return func(ctx context.Context, m *core.Message) error {
		if m.ID != id {
			return nil
		}
		return h(ctx, m)
	}
}

func slow(d time.Duration) core.Handler {
	return func(context.Context, *core.Message) error {
		time.Sleep(d)
		return nil
	}
}

// gate holds handlers until it is opened or the case ends.
type gate struct {
	opened context.Context
	open   context.CancelFunc
}

func (t *T) gate() gate {
	opened, open := context.WithCancel(t.ctx)
	return gate{opened, open}
}

func (g gate) hold(ctx context.Context, _ *core.Message) error {
	select {
	case <-g.opened.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) isOpen() bool { return g.opened.Err() != nil }

// list collects values from several goroutines.
type list[V any] struct {
	mu     sync.Mutex
	values []V
}

func (l *list[V]) add(values ...V) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, values...)
}

func (l *list[V]) all() []V {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

func (l *list[V]) len() int { return len(l.all()) }

// within returns a context that ends after d, or with the case.
func (t *T) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.ctx, d)
	t.Cleanup(cancel)
	return ctx
}

// pause is for cases in which time itself must pass.
func (t *T) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.Fatalf("out of time")
	}
}

// poll waits until done, and reports false if the case runs out of time first.
func (t *T) poll(done func() bool) bool {
	for wait := time.Millisecond; !done(); wait = min(2*wait, 20*time.Millisecond) {
		select {
		case <-time.After(wait):
		case <-t.ctx.Done():
			return false
		}
	}
	return true
}

func (t *T) await(what string, done func() bool) {
	if !t.poll(done) {
		t.Fatalf("out of time waiting for %s", what)
	}
}

// together runs f(0) to f(n-1) at once, and waits for them.
func (t *T) together(n int, f func(i int)) {
	waits := make([]func(), n)
	for i := range waits {
		waits[i] = t.Go(func() { f(i) })
	}
	for _, wait := range waits {
		wait()
	}
}

func (t *T) check(ok bool, format string, args ...any) {
	if !ok {
		t.Errorf(format, args...)
	}
}

func (t *T) is(what string, err, want error) {
	t.check(errors.Is(err, want), "%s: got error %v, want %v", what, err, want)
}

func equal[V comparable](t *T, what string, got, want V) {
	t.check(got == want, "%s: got %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
}

// sameIDs ignores order, but not repeats.
func (t *T) sameIDs(what string, got, want []string) {
	missing, extra := without(want, got), without(got, want)
	t.check(len(missing) == 0, "%s: %d missing: %s", what, len(missing), brief(missing))
	t.check(len(extra) == 0, "%s: %d unexpected or repeated: %s", what, len(extra), brief(extra))
}

// without takes one of a away for each of b.
func without(a, b []string) (rest []string) {
	count := map[string]int{}
	for _, id := range b {
		count[id]++
	}
	for _, id := range a {
		if count[id]--; count[id] < 0 {
			rest = append(rest, id)
		}
	}
	return rest
}

func brief(ids []string) string { return fmt.Sprintf("%.40q", ids[:min(len(ids), 8)]) }
