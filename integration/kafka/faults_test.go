package kafka_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ferry/ferry/core"
)

// stream publishes without pause from several callers. Each numbers its messages
// and has a key of its own, apart from the first, which has none.
type stream struct {
	*scene
	stopping  atomic.Bool
	confirmed atomic.Int64
	callers   sync.WaitGroup
	sent      [8]int
}

func (s *scene) stream(bus *core.Bus) *stream {
	st := &stream{scene: s}
	for caller := range st.sent {
		st.callers.Go(func() {
			for !st.stopping.Load() {
				m := &core.Message{Body: fmt.Appendf(nil, "%d %d", caller, st.sent[caller])}
				if caller > 0 {
					m.Key = fmt.Sprint(caller)
				}
				if err := bus.Publish(s.ctx, core.Topic(s.name), m); err != nil {
					s.Errorf("publish: %v", err)
					return
				}
				st.sent[caller]++
				st.confirmed.Add(1)
			}
		})
	}
	s.Cleanup(st.stop)
	return st
}

func (st *stream) stop() {
	st.stopping.Store(true)
	st.callers.Wait()
}

// flows waits for more messages to be confirmed.
func (st *stream) flows() {
	st.Helper()
	goal := st.confirmed.Load() + 50
	eventually(st.T, "more confirmations", func() bool { return st.confirmed.Load() >= goal })
}

// storedOnceInOrder stops the stream, checks the topic, and returns the bodies.
func (st *stream) storedOnceInOrder() (bodies []string) {
	st.Helper()
	st.stop()
	all, err := st.plain.dump(st.ctx, st.name)
	must(st.T, err)
	var count [8]int
	for _, m := range all {
		var caller, n int
		_, err := fmt.Sscan(string(m.Value), &caller, &n)
		must(st.T, err)
		if caller > 0 && n != count[caller] {
			st.Fatalf("caller %d: found message %d where %d belongs", caller, n, count[caller])
		}
		count[caller]++
		bodies = append(bodies, string(m.Value))
	}
	if count != st.sent {
		st.Fatalf("stored %v, confirmed %v", count, st.sent)
	}
	return bodies
}

// Some request is nearly always under way, so most cuts lose an answer.
func TestCutsStoreNothingTwice(t *testing.T) {
	s, b := newScene(t), backend.Broker(t)
	defer b.Proxy.Restore()
	bus := s.openAt(b.ProxiedURL)
	st := s.stream(bus)
	for i := range 20 {
		st.flows()
		b.Proxy.Cut()
		if i%2 == 0 { // long enough for Send to fail, so that the engine resends
			eventually(t, "the cut to show", func() bool { return bus.Health(s.ctx) != nil })
		}
		b.Proxy.Restore()
	}
	st.flows()
	st.storedOnceInOrder()
}

func TestASilentCoordinatorLosesTheClaim(t *testing.T) {
	s, b := newScene(t), backend.Broker(t)
	defer b.Proxy.Restore()
	direct, queue := s.open("shards=1"), core.Queue(s.name)
	s.publish(direct, queue, text("held"))
	held := s.receive(s.subscribe(s.openAt(with(b.ProxiedURL, "session_timeout=2s")), queue))
	b.Proxy.Stall()
	if d := s.receive(s.subscribe(direct, queue)); d.ID != held.ID {
		t.Errorf("the other member got %q", d.Body)
	}
	select {
	case <-held.Context().Done():
	case <-s.ctx.Done():
		t.Errorf("the first member never noticed: %v", context.Cause(s.ctx))
	}
}
