package core_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/ferrytest"
)

func TestAHandlerMayStopItsOwnRouterOrBus(t *testing.T) {
	for _, stopBus := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			bus := open(t, "mem://")
			router := core.NewRouter(bus)
			stop, want := router.Shutdown, error(nil)
			if stopBus {
				stop, want = bus.Close, core.ErrClosed
			}
			router.Handle(jobs, func(ctx context.Context, _ *core.Message) error { return stop(ctx) })
			must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
			start := time.Now()
			if err := router.Run(t.Context()); !errors.Is(err, want) || time.Since(start) > 0 || router.Stats(jobs).Acked != 1 {
				t.Errorf("Run returned %v after %v, with %+v", err, time.Since(start), router.Stats(jobs))
			}
		})
	}
}

func TestAHandlerThatEndsItsGoroutineHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t, quiet)
		router := core.NewRouter(bus)
		router.Handle(jobs, func(context.Context, *core.Message) error { runtime.Goexit(); return nil }, core.Concurrency(1))
		router.HandleBatch(events.Group("g"), func(context.Context, []*core.Message) error { runtime.Goexit(); return nil })
		must(t, router.Start(t.Context()))
		must(t, errors.Join(bus.Publish(t.Context(), jobs, &core.Message{}), bus.Publish(t.Context(), events, &core.Message{}), bus.WaitIdle(t.Context())))
		if one, batch := router.Stats(jobs), router.Stats(events.Group("g")); one.DeadLettered != 1 || batch.DeadLettered != 1 {
			t.Errorf("%+v, %+v", one, batch)
		}
	})
}

func TestAKeyedWaitOutlivesItsClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t, quiet)
		sub := subscribe(t, bus.Bus, jobs)
		must(t, bus.Publish(t.Context(), jobs, &core.Message{ID: "first", Key: "k"}, &core.Message{Key: "k"}))
		receive(t, sub).Fail(core.RetryAfter(2*time.Hour, errCut))
		failed := time.Now()
		for range 3 {
			time.Sleep(30 * time.Minute)
			bus.Disconnect()
			bus.Reconnect()
		}
		if d := receive(t, sub); d.ID != "first" || d.Attempt != 2 || time.Since(failed) != 2*time.Hour {
			t.Errorf("%q came as attempt %d after %v", d.ID, d.Attempt, time.Since(failed))
		}
	})
}

func TestARefusedDeadLetterIsTriedAgainWithoutItsHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refusals atomic.Int32
		bus := open(t, "mem://", onSend(func(_ context.Context, to driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
			if strings.HasPrefix(to.Name, "ferry:dead:") && refusals.Add(1) <= 3 {
				return driver.Refused(errCut)
			}
			return store(records)
		}))
		sub, dead := subscribe(t, bus, jobs), subscribe(t, bus, core.DeadLetters(jobs))
		must(t, bus.Publish(t.Context(), jobs, &core.Message{ID: "bad", Key: "k"}, &core.Message{ID: "next", Key: "k"}))
		receive(t, sub).Fail(core.Permanent(errCut))
		if d := receive(t, sub); d.ID != "next" || refusals.Load() != 4 {
			t.Errorf("got %q after %d tries", d.ID, refusals.Load())
		}
		if got := idsWithin(t, dead, time.Minute); !slices.Equal(got, []string{"bad"}) {
			t.Errorf("dead letters %v", got)
		}
	})
}

func TestMiddlewareOnABatchRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t, quiet)
		router := core.NewRouter(bus)
		// One at a time: it would deadlock a batch that waited for everyone.
		turn := make(chan struct{}, 1)
		router.Use(func(next core.Handler) core.Handler {
			return func(ctx context.Context, m *core.Message) error {
				if m.ID == "skipped" {
					return nil
				}
				if m.Subject == "serial" {
					turn <- struct{}{}
					defer func() { <-turn }()
				}
				return next(ctx, m)
			}
		})
		var mu sync.Mutex
		var sizes []int
		router.HandleBatch(jobs, func(_ context.Context, msgs []*core.Message) error {
			mu.Lock()
			defer mu.Unlock()
			sizes = append(sizes, len(msgs))
			if i := slices.IndexFunc(msgs, func(m *core.Message) bool { return m.ID == "bad" }); i >= 0 {
				return core.BatchErrors{i: core.Permanent(errCut)}
			}
			return nil
		})
		must(t, bus.Publish(t.Context(), jobs, &core.Message{ID: "skipped"}, &core.Message{ID: "bad"}, &core.Message{Subject: "serial"}, &core.Message{Subject: "serial"}))
		must(t, errors.Join(router.Start(t.Context()), bus.WaitIdle(t.Context())))
		if stats := router.Stats(jobs); !slices.Equal(sizes, []int{2, 1}) || stats.Acked != 3 || stats.DeadLettered != 1 {
			t.Errorf("batches of %v, %+v", sizes, stats)
		}
	})
}

func TestRouterMisuseIsReported(t *testing.T) {
	bus := open(t, "mem://")
	handled := func(context.Context, *core.Message) error { t.Error("a handler ran"); return nil }
	must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
	for want, configure := range map[string]func(*core.Router){
		"nil function":       func(r *core.Router) { r.Handle(jobs, nil) },
		"no queue":           func(r *core.Router) { r.Handle(nil, handled) },
		"Concurrency is 0":   func(r *core.Router) { r.Handle(jobs, handled, core.Concurrency(0)) },
		"more than":          func(r *core.Router) { r.Handle(jobs, handled, core.Redelivery(core.Backoff{Initial: 2, Max: 1})) },
		"only a queue or a ": func(r *core.Router) { r.Handle(core.DeadLetters(events.Live()), handled) },
	} {
		router := core.NewRouter(bus)
		router.Handle(jobs, handled)
		configure(router)
		if err := router.Start(t.Context()); !errors.Is(err, core.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNothingStartsOnALostClaim(t *testing.T) {
	bus := ferrytest.New(t, quiet)
	sub := subscribe(t, bus.Bus, jobs)
	for range 20 {
		must(t, bus.Publish(t.Context(), jobs, &core.Message{ID: "first", Key: "k"}, &core.Message{ID: "second", Key: "k"}))
		held := receive(t, sub)
		var outage sync.WaitGroup
		outage.Go(func() { bus.Disconnect(); bus.Reconnect() })
		<-held.Context().Done()
		held.Ack()
		got := receive(t, sub)
		if got.ID != "first" || got.Context().Err() != nil {
			t.Fatalf("got %q, with its context at %v", got.ID, got.Context().Err())
		}
		got.Ack()
		receive(t, sub).Ack()
		outage.Wait()
	}
}

func TestRunKeepsToTheDeadlineOfWhoeverStopsIt(t *testing.T) {
	for _, stopper := range []string{"Shutdown", "Close"} {
		t.Run(stopper, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bus := open(t, "mem://")
				router := core.NewRouter(bus)
				router.Handle(events.Live(), func(context.Context, *core.Message) error { return nil })
				router.Handle(jobs, func(ctx context.Context, _ *core.Message) error {
					select {
					case <-time.After(4 * core.DrainTimeout):
					case <-ctx.Done():
						t.Error("the handler was cancelled before the deadline")
					}
					return nil
				})
				must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
				ran := make(chan error)
				go func() { ran <- router.Run(t.Context()) }()
				synctest.Wait()

				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				stop, want := router.Shutdown, error(nil)
				if stopper == "Close" {
					stop, want = bus.Close, core.ErrClosed
				}
				must(t, stop(ctx))
				if err := <-ran; !errors.Is(err, want) {
					t.Errorf("Run returned %v, want %v", err, want)
				}
			})
		})
	}
}

type unreachable struct{ driver.Driver }

func (unreachable) ReadCatalog(context.Context, int) ([][]byte, error) {
	return nil, errors.New("no route to the broker")
}

func TestStartGivesUpOnceHoweverManyRoutesItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://", core.WithDriverWrapper(func(d driver.Driver) driver.Driver { return unreachable{d} }))
		router := core.NewRouter(bus)
		for i := range 100 {
			router.Handle(events.Group(strconv.Itoa(i)), func(context.Context, *core.Message) error { return nil })
		}
		began := time.Now()
		err := router.Start(t.Context())
		if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "no route to the broker") || took > 90*time.Second {
			t.Errorf("after %v, Start returned %.200v", took, err)
		}

		time.AfterFunc(time.Second, func() { _ = router.Shutdown(t.Context()) })
		if err := router.Start(t.Context()); !errors.Is(err, core.ErrClosed) {
			t.Errorf("interrupted by Shutdown, Start returned %.200v", err)
		}
	})
}
