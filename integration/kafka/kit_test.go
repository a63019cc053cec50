package kafka_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

// longEnough bounds every wait. Nothing is expected to come near it.
const longEnough = 90 * time.Second

// scene is a test on the package's broker, with no namespace, so that names are Kafka's own.
type scene struct {
	*testing.T
	ctx   context.Context
	url   string
	plain plainClient
	// name is free for a topic, a queue and a group.
	name string
}

func newScene(t *testing.T) *scene { return sceneAt(t, backend.Broker(t).URL) }

func sceneAt(t *testing.T, url string) *scene {
	ctx, cancel := context.WithTimeout(context.Background(), 2*longEnough)
	t.Cleanup(cancel)
	return &scene{T: t, ctx: ctx, url: url, plain: plainAt(t, url), name: "t" + strings.ToLower(rand.Text()[:10])}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually is for states of the broker, which has no events to wait on.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longEnough); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func with(url string, options ...string) string {
	for _, option := range options {
		if strings.Contains(url, "?") {
			url += "&" + option
		} else {
			url += "?" + option
		}
	}
	return url
}

func (s *scene) open(options ...string) *core.Bus {
	s.Helper()
	return s.openAt(with(s.url, options...))
}

func (s *scene) openAt(url string, opts ...core.Option) *core.Bus {
	s.Helper()
	bus, err := core.Open(s.ctx, url, append(opts, core.WithLogger(slog.New(slog.NewTextHandler(s.Output(), nil))))...)
	must(s.T, err)
	s.Cleanup(func() {
		if err := bus.Close(s.ctx); err != nil {
			s.Errorf("close: %v", err)
		}
	})
	return bus
}

func (s *scene) subscribe(bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Subscription {
	s.Helper()
	sub, err := bus.Subscribe(s.ctx, from, opts...)
	must(s.T, err)
	return sub
}

func (s *scene) receive(sub *core.Subscription) *core.Delivery {
	s.Helper()
	d, err := sub.Receive(s.ctx)
	must(s.T, err)
	return d
}

func (s *scene) publish(bus *core.Bus, to core.Destination, msgs ...*core.Message) {
	s.Helper()
	must(s.T, bus.Publish(s.ctx, to, msgs...))
}

// handle runs a member until the function that it returns is called.
func (s *scene) handle(bus *core.Bus, from core.Source, h core.Handler, opts ...core.SubscribeOption) (stop func()) {
	s.Helper()
	router := core.NewRouter(bus)
	router.Handle(from, h, opts...)
	must(s.T, router.Start(s.ctx))
	return func() { must(s.T, router.Shutdown(s.ctx)) }
}

// holdsExactly reads all that waits for a source, and compares the bodies.
func (s *scene) holdsExactly(bus *core.Bus, from core.Source, bodies ...string) {
	s.Helper()
	var seen tally
	stop := s.handle(bus, from, seen.handle)
	seen.await(s.T, len(bodies))
	stop()
	seen.exactly(s.T, bodies)
	info, err := bus.Inspect(s.ctx, from)
	if err != nil || info.Backlog != 0 {
		s.Errorf("a backlog of %d is left (%v)", info.Backlog, err)
	}
}

// series has the bodies "prefix-0", "prefix-1", ..., on so many keys in turn, or on none.
func series(prefix string, n, keys int) (msgs []*core.Message, bodies []string) {
	for i := range n {
		m := &core.Message{Body: fmt.Appendf(nil, "%s-%d", prefix, i)}
		if keys > 0 {
			m.Key = fmt.Sprint("key-", i%keys)
		}
		msgs, bodies = append(msgs, m), append(bodies, string(m.Body))
	}
	return msgs, bodies
}

func text(body string) *core.Message { return &core.Message{Body: []byte(body)} }

// tally collects the bodies that members have handled.
type tally struct {
	mu     sync.Mutex
	bodies []string
}

func (y *tally) add(body string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.bodies = append(y.bodies, body)
}

func (y *tally) handle(_ context.Context, m *core.Message) error {
	y.add(string(m.Body))
	return nil
}

func (y *tally) all() []string {
	y.mu.Lock()
	defer y.mu.Unlock()
	return slices.Clone(y.bodies)
}

func (y *tally) await(t *testing.T, n int) {
	t.Helper()
	eventually(t, fmt.Sprint(n, " messages"), func() bool { return len(y.all()) >= n })
}

func (y *tally) exactly(t *testing.T, bodies []string) {
	t.Helper()
	if got, want := slices.Sorted(slices.Values(y.all())), slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		t.Errorf("handled %d messages, want %d:\n got %.600s\nwant %.600s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func echo(_ context.Context, m *core.Message) (*core.Message, error) {
	return &core.Message{Body: m.Body}, nil
}

// physical returns the name of a resource's main object.
func (s *scene) physical(bus *core.Bus, r core.Resource) string {
	s.Helper()
	objects, err := bus.Plan(r)
	must(s.T, err)
	return objects[0].Name
}
