package dedup_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/middleware/dedup"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errDown = errors.New("down")
	quiet   = dedup.WithLogger(slog.New(slog.DiscardHandler))
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// remoteStore obeys contexts and can be cut off, as a store over a network.
type remoteStore struct {
	dedup.Store
	down     atomic.Bool
	renewals atomic.Int64
}

func (s *remoteStore) check(ctx context.Context) error {
	if s.down.Load() {
		return errDown
	}
	return ctx.Err()
}

func (s *remoteStore) Claim(ctx context.Context, c dedup.Claim, d time.Duration) (dedup.State, error) {
	if err := s.check(ctx); err != nil {
		return 0, err
	}
	return s.Store.Claim(ctx, c, d)
}

func (s *remoteStore) Renew(ctx context.Context, claims []dedup.Claim, d time.Duration) ([]bool, error) {
	s.renewals.Add(1)
	if s.down.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.Store.Renew(ctx, claims, d)
}

func (s *remoteStore) Complete(ctx context.Context, c dedup.Claim, d time.Duration) error {
	if err := s.check(ctx); err != nil {
		return err
	}
	return s.Store.Complete(ctx, c, d)
}

func (s *remoteStore) Release(ctx context.Context, c dedup.Claim) error {
	if err := s.check(ctx); err != nil {
		return err
	}
	return s.Store.Release(ctx, c)
}

type fixture struct {
	*testing.T
	store *remoteStore
	dedup core.Middleware
}

func inBubble(t *testing.T, test func(*fixture), opts ...dedup.Option) {
	synctest.Test(t, func(t *testing.T) {
		store := &remoteStore{Store: dedup.NewMemoryStore()}
		test(&fixture{T: t, store: store, dedup: dedup.New(store, append(opts, quiet)...)})
	})
}

func (f *fixture) deliver(ctx context.Context, id string, h func(context.Context) error) error {
	return f.dedup(func(ctx context.Context, _ *core.Message) error { return h(ctx) })(ctx, &core.Message{ID: id})
}

// expect delivers a copy, which is "handled", "dropped" or "postponed".
func (f *fixture) expect(id, want string) {
	f.Helper()
	got := "dropped"
	err := f.deliver(f.Context(), id, func(context.Context) error { got = "handled"; return nil })
	if core.IsPostponed(err) && got == "dropped" {
		got, err = "postponed", nil
	}
	if err != nil || got != want {
		f.Errorf("%q was %s (%v), want %s", id, got, err, want)
	}
}

func TestOnlySuccessCounts(t *testing.T) {
	inBubble(t, func(f *fixture) {
		if err := f.deliver(f.Context(), "a", func(context.Context) error { return errDown }); !errors.Is(err, errDown) {
			f.Errorf("got %v", err)
		}
		if err := f.deliver(f.Context(), "a", func(context.Context) error { panic("boom") }); !core.Retryable(err) {
			f.Errorf("got %v", err)
		}
		f.expect("a", "handled")
		time.Sleep(time.Hour - time.Second)
		f.expect("a", "dropped")
		time.Sleep(time.Second)
		f.expect("a", "handled")
		f.expect("", "handled")
		f.expect("", "handled")
	}, dedup.WithRetention(time.Hour))
}

func TestClaimsAreRenewedTogetherAndOnlyWhileRunning(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				_ = f.deliver(f.Context(), strconv.Itoa(i), func(ctx context.Context) error {
					time.Sleep(time.Duration(i+1) * time.Minute)
					return ctx.Err()
				})
			})
		}
		time.Sleep(30*time.Minute + time.Second)
		f.expect("0", "dropped")
		f.expect("49", "postponed")
		wg.Wait()
		f.expect("49", "dropped")
		time.Sleep(time.Hour)
		if n := f.store.renewals.Load(); n > 50*12 {
			f.Errorf("%d calls of Renew, want at most one every 5 s of work", n)
		}
	})
}

func TestAStoreErrorPostpones(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.store.down.Store(true)
		f.expect("a", "postponed")
		f.store.down.Store(false)
		f.expect("a", "handled")
	})
}

func TestTheHandlerIsCancelledBeforeItsLeaseCanEnd(t *testing.T) {
	inBubble(t, func(f *fixture) {
		start := time.Now()
		err := f.deliver(f.Context(), "a", func(ctx context.Context) error {
			f.store.down.Store(true)
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-child.Done()
			if took, cause := time.Since(start), context.Cause(child); took >= 30*time.Second || !errors.Is(cause, dedup.ErrLeaseLost) {
				f.Errorf("cancelled after %v by %v", took, cause)
			}
			return ctx.Err()
		})
		if !core.IsPostponed(err) {
			f.Errorf("got %v, want a postponement", err)
		}
	})
}

func TestAStaleHandlerCannotSettleAnothersClaim(t *testing.T) {
	for _, result := range []error{nil, errDown} {
		inBubble(t, func(f *fixture) {
			rival := dedup.Claim{Key: dedup.Key{Scope: "s", ID: "a"}, Token: -1}
			_ = f.deliver(f.Context(), "a", func(ctx context.Context) error {
				f.store.down.Store(true)
				time.Sleep(time.Minute)
				f.store.down.Store(false)
				if state, _ := f.store.Claim(f.Context(), rival, time.Hour); state != dedup.Claimed || ctx.Err() == nil {
					f.Errorf("the rival got %v, and the handler's context %v", state, ctx.Err())
				}
				return result
			})
			f.expect("a", "postponed")
		}, dedup.WithScope("s"))
	}
}

func TestAShortOutageRepeatsNothing(t *testing.T) {
	inBubble(t, func(f *fixture) {
		must(f.T, f.deliver(f.Context(), "a", func(context.Context) error {
			f.store.down.Store(true)
			time.AfterFunc(12*time.Second, func() { f.store.down.Store(false) })
			return nil
		}))
		f.expect("a", "dropped")
	})
}

func TestAClaimIsSettledAfterItsContextEnds(t *testing.T) {
	inBubble(t, func(f *fixture) {
		for want, result := range map[string]error{"dropped": nil, "handled": errDown} {
			ctx, cancel := context.WithCancel(f.Context())
			err := f.deliver(ctx, want, func(ctx context.Context) error {
				cancel()
				<-ctx.Done()
				return result
			})
			if !errors.Is(err, result) {
				f.Errorf("got %v, want %v", err, result)
			}
			f.expect(want, want)
		}
	})
}

func TestTheContextEndsWithTheHandler(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var kept context.Context
		must(f.T, f.deliver(core.WithCorrelationID(f.Context(), "c"), "a", func(ctx context.Context) error {
			kept = ctx
			return ctx.Err()
		}))
		if <-kept.Done(); kept.Err() == nil || core.CorrelationIDFrom(kept) != "c" {
			f.Errorf("got %v and %q", kept.Err(), core.CorrelationIDFrom(kept))
		}
	})
}

func TestScopesAndKeys(t *testing.T) {
	orders := core.Topic("orders")
	sources := []core.Source{orders.Group("billing"), orders.Group("billing"), orders.Group("shipping"), orders.Live(), orders.Live()}
	for name, test := range map[string]struct {
		opts []dedup.Option
		want int64
	}{
		"each group and live subscriber": {nil, 2 * 4},
		"one scope":                      {[]dedup.Option{dedup.WithScope("all")}, 2},
		"by key":                         {[]dedup.Option{dedup.WithKey(func(m *core.Message) string { return m.Subject })}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bus, err := core.Open(t.Context(), "mem://")
				must(t, err)
				defer bus.Close(t.Context())
				var handled atomic.Int64
				shared := dedup.New(dedup.NewMemoryStore(), test.opts...)
				for _, source := range sources {
					router := core.NewRouter(bus)
					router.Use(shared)
					router.Handle(source, func(_ context.Context, m *core.Message) error {
						time.Sleep(5 * time.Second)
						handled.Add(int64(m.Attempt))
						return nil
					}, core.Redelivery(core.Backoff{Attempts: 1}))
					must(t, router.Start(t.Context()))
				}
				for _, id := range []string{"a", "b", "a"} {
					must(t, bus.Publish(t.Context(), orders, &core.Message{ID: id, Subject: "same"}))
				}
				time.Sleep(time.Minute)
				if got := handled.Load(); got != test.want {
					t.Errorf("handled %d, want %d", got, test.want)
				}
			})
		})
	}
}
