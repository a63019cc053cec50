package middleware_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"go.uber.org/goleak"
	"golang.org/x/time/rate"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/middleware"
	"github.com/ferry/ferry/middleware/dedup"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

func succeed(context.Context, *core.Message) error { return nil }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRetryStops(t *testing.T) {
	for name, test := range map[string]struct {
		attempts, wantCalls int
		err                 error
	}{
		"after the last try": {3, 3, errBoom},
		"on success":         {3, 1, nil},
		"on Permanent":       {3, 1, core.Permanent(errBoom)},
		"on RetryAfter":      {3, 1, core.RetryAfter(time.Second, errBoom)},
		"on Postpone":        {3, 1, core.Postpone(time.Second)},
		"with the context":   {core.Forever, 4, errBoom}, // at about 0, 1, 3 and 7 s
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				calls := 0
				err := middleware.Retry(core.Backoff{Attempts: test.attempts})(func(context.Context, *core.Message) error {
					calls++
					return test.err
				})(ctx, &core.Message{})
				if calls != test.wantCalls || !errors.Is(err, test.err) {
					t.Errorf("%d calls and %v; want %d and %v", calls, err, test.wantCalls, test.err)
				}
			})
		})
	}
}

func TestRetryRestoresTheMessageAfterAPanic(t *testing.T) {
	for _, size := range []int{0, 10, 100 << 10} {
		want := &core.Message{ID: "a", Attempt: 2, Headers: map[string]string{"h": "1"}, Body: make([]byte, size)}
		calls := 0
		err := middleware.Retry(core.Backoff{Attempts: 3, Initial: time.Microsecond})(func(_ context.Context, m *core.Message) error {
			calls++
			if m.ID != want.ID || m.Attempt != 2 || !reflect.DeepEqual(m.Headers, want.Headers) || !bytes.Equal(m.Body, want.Body) {
				t.Errorf("call %d got a changed message", calls)
			}
			m.ID, m.Headers["h"], m.Headers["new"] = "b", "2", "3"
			copy(m.Body, "spoiled")
			panic("boom")
		})(t.Context(), want.Clone())
		if _, ok := errors.AsType[*core.PanicError](err); !ok || calls != 3 {
			t.Errorf("%d calls and %v", calls, err)
		}
	}
}

func TestTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := func(ctx context.Context, _ *core.Message) error {
			select {
			case <-ctx.Done():
			case <-time.After(time.Hour):
			}
			return ctx.Err()
		}
		start := time.Now()
		err := middleware.Timeout(time.Minute)(wait)(t.Context(), &core.Message{})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		must(t, middleware.Timeout(0)(wait)(t.Context(), &core.Message{}))
	})
}

func TestCorrelation(t *testing.T) {
	for want, m := range map[string]*core.Message{
		"c":  {ID: "id", CorrelationID: "c"},
		"id": {ID: "id"},
		"":   {CorrelationID: strings.Repeat("x", core.MaxFieldSize+1)},
	} {
		must(t, middleware.Correlation()(func(ctx context.Context, _ *core.Message) error {
			if got := core.CorrelationIDFrom(ctx); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			return nil
		})(t.Context(), m))
	}
}

func TestLogging(t *testing.T) {
	for want, result := range map[string]error{
		`level=INFO msg="message handled" id=m-1`:   nil,
		`level=INFO msg="message postponed" id=m-1`: core.Postpone(time.Second),
		`level=WARN msg="message failed" id=m-1`:    errBoom,
	} {
		var out strings.Builder
		m := &core.Message{ID: "m-1", Key: "secret", Headers: map[string]string{"h": "secret"}, Body: []byte("secret")}
		err := middleware.Logging(slog.New(slog.NewTextHandler(&out, nil)))(func(context.Context, *core.Message) error {
			return result
		})(t.Context(), m)
		if !errors.Is(err, result) || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "secret") {
			t.Errorf("got %v and %q, want %q", err, out.String(), want)
		}
	}
}

func TestRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, start := middleware.RateLimit(rate.NewLimiter(2, 1))(succeed), time.Now()
		for range 11 {
			must(t, h(t.Context(), &core.Message{}))
		}
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("took %v", took)
		}
		if err := middleware.Timeout(time.Millisecond)(h)(t.Context(), &core.Message{}); !core.IsPostponed(err) {
			t.Errorf("got %v, want a postponement", err)
		}
	})
}

func TestPermanentErrorsLeaveTheCircuitClosed(t *testing.T) {
	h := middleware.CircuitBreaker(gobreaker.Settings{})(func(context.Context, *core.Message) error { return core.Permanent(errBoom) })
	for range 20 {
		if err := h(t.Context(), &core.Message{}); !core.IsPermanent(err) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestATrialThatEndsItsGoroutineReopensTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		breaker := middleware.CircuitBreaker(gobreaker.Settings{ReadyToTrip: func(gobreaker.Counts) bool { return true }})
		exit := breaker(func(context.Context, *core.Message) error { runtime.Goexit(); return nil })
		for range 2 {
			go func() { _ = exit(t.Context(), &core.Message{}) }()
			synctest.Wait()
			if err := breaker(succeed)(t.Context(), &core.Message{}); !errors.Is(err, gobreaker.ErrOpenState) {
				t.Errorf("got %v", err)
			}
			time.Sleep(2 * time.Minute)
		}
		must(t, breaker(succeed)(t.Context(), &core.Message{}))
	})
}

func TestAnOpenCircuitSpendsNoAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus, err := core.Open(t.Context(), "mem://", core.WithLogger(slog.New(slog.DiscardHandler)))
		must(t, err)
		defer bus.Close(t.Context())
		jobs, start, handled := core.Queue("jobs"), time.Now(), make(chan *core.Message, 10)
		opened := 0
		router := core.NewRouter(bus)
		router.Use(middleware.CircuitBreaker(gobreaker.Settings{OnStateChange: func(_ string, _, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				opened++
			}
		}}))
		router.Handle(jobs, func(_ context.Context, m *core.Message) error {
			if time.Since(start) < time.Minute {
				panic("down")
			}
			handled <- m
			return nil
		}, core.Concurrency(1), core.Redelivery(core.Backoff{Attempts: 2}))
		must(t, router.Start(t.Context()))
		for range 10 {
			must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
		}
		attempts := 0
		for range 10 {
			attempts += (<-handled).Attempt
		}
		if attempts != 10+6 || opened != 1 {
			t.Errorf("%d attempts and %d openings; want 16 and 1", attempts, opened)
		}
	})
}

func BenchmarkRetryCorrelationDedup(b *testing.B) {
	h := middleware.Retry(core.Backoff{})(middleware.Correlation()(dedup.New(dedup.NewMemoryStore())(succeed)))
	m := &core.Message{Headers: map[string]string{"a": "1", "b": "2", "c": "3"}, Body: make([]byte, 256)}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		m.ID = strconv.Itoa(i)
		if err := h(b.Context(), m); err != nil {
			b.Fatal(err)
		}
	}
}
