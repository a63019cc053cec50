package conformance

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware"
	"github.com/ferry/ferry/middleware/dedup"
)

var middlewareCases = []Case{
	newCase("middleware/first-is-outermost", firstIsOutermost),
	newCase("middleware/publish-changes-a-copy", publishChangesACopy, 3),
	newCase("middleware/retry-spends-one-attempt", retrySpendsOneAttempt, 11),
	newCase("middleware/timeout-is-a-failure", timeoutIsAFailure, 11),
	newCase("middleware/correlation-follows-a-chain", correlationFollowsAChain),
	newCase("middleware/rate-limit", rateLimit),
	newCase("middleware/open-circuit-spends-no-attempts", openCircuitSpendsNoAttempts, 11),
	newCase("middleware/empty-bodies-pass-the-full-chain", emptyBodiesPassTheFullChain, 4),
}

func (t *T) fullChain() []core.Middleware {
	return append([]core.Middleware{
		middleware.Correlation(), middleware.Logging(t.log.logger()), middleware.CircuitBreaker(gobreaker.Settings{}),
		middleware.RateLimit(rate.NewLimiter(1000, 10)), middleware.Retry(core.Backoff{}), middleware.Timeout(time.Minute),
	}, t.deduplicate(dedup.NewMemoryStore())...)
}

func firstIsOutermost(t *T) {
	bus := t.Open()
	sign := func(name string) core.Middleware {
		return func(next core.Handler) core.Handler {
			return func(ctx context.Context, m *core.Message) error {
				m.Subject += name + " of " + core.NameOf(core.SourceFrom(ctx)) + ";"
				return next(ctx, m)
			}
		}
	}
	w := t.watchWith([]core.Middleware{sign("outer"), sign("inner")}, bus, jobs, nil)
	t.publish(bus, jobs, msg("m"))
	equal(t, "signatures", w.awaitCalls("m", 1)[0].Subject, "outer of queue:jobs;inner of queue:jobs;")
}

func publishChangesACopy(t *T) {
	bus := t.Open(core.WithPublishMiddleware(func(next core.PublishFunc) core.PublishFunc {
		return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			for _, m := range msgs {
				m.Headers["stamp"] = m.ID
			}
			return next(ctx, to, msgs...)
		}
	}))
	m := &core.Message{Headers: map[string]string{"h": "v"}}
	t.publish(bus, jobs, m)
	equal(t, "the caller's headers", len(m.Headers), 1)
	d := t.receive(t.subscribe(bus, jobs))
	equal(t, "stamp", d.Headers["stamp"], d.ID)
}

func retrySpendsOneAttempt(t *T) {
	bus := t.Open()
	use := []core.Middleware{middleware.Retry(core.Backoff{Attempts: 3, Initial: time.Millisecond})}
	w := t.watchWith(use, bus, jobs, failFirst(1), quickly)
	t.publish(bus, jobs, pair()...)
	w.exactly("free", "keyed")
	w.attempts("free", 1, 1, 1, 2)
	w.attempts("keyed", 1, 1, 1, 2)
}

func timeoutIsAFailure(t *T) {
	bus := t.Open()
	w := t.watchWith([]core.Middleware{middleware.Timeout(20 * time.Millisecond)}, bus, jobs, t.gate().hold, tries(2))
	t.publish(bus, jobs, pair()...)
	for _, m := range t.deadLetters(bus, jobs, 2) {
		t.died(m, jobs, 2, context.DeadlineExceeded.Error())
		w.attempts(m.ID, 1, 2)
	}
}

func correlationFollowsAChain(t *T) {
	bus := t.Open()
	last := t.watch(bus, billing, nil)
	t.watchWith([]core.Middleware{middleware.Correlation()}, bus, jobs, func(ctx context.Context, m *core.Message) error {
		return bus.Publish(ctx, orders, msg("after "+m.ID))
	})
	t.publish(bus, jobs, &core.Message{ID: "a", CorrelationID: "trace"}, msg("b"))
	equal(t, "correlation ID", last.awaitCalls("after a", 1)[0].CorrelationID, "trace")
	equal(t, "correlation ID from an ID", last.awaitCalls("after b", 1)[0].CorrelationID, "b")
}

func rateLimit(t *T) {
	const gap = 50 * time.Millisecond
	bus, msgs := t.Open(), series("m", 11, mixed()...)
	w := t.watchWith([]core.Middleware{middleware.RateLimit(rate.NewLimiter(rate.Every(gap), 1))}, bus, jobs, nil)
	w.flush()
	start := time.Now()
	t.publish(bus, jobs, msgs...)
	w.await(idsOf(msgs)...)
	t.check(time.Since(start) >= 10*gap-time.Millisecond, "11 messages took %v at one in %v", time.Since(start), gap)
}

func openCircuitSpendsNoAttempts(t *T) {
	const open = 300 * time.Millisecond
	bus := t.Open()
	breaker := middleware.CircuitBreaker(gobreaker.Settings{Timeout: open, ReadyToTrip: func(gobreaker.Counts) bool { return true }})
	var broken atomic.Bool
	w := t.watchWith([]core.Middleware{breaker}, bus, jobs, func(context.Context, *core.Message) error {
		if broken.CompareAndSwap(false, true) {
			return errHandler
		}
		return nil
	}, tries(1))
	t.publish(bus, jobs, keyed("k", "trips"), keyed("k", "waits"))
	w.await("waits")
	w.attempts("waits", 1)
	gap := w.of("waits")[0].start.Sub(w.of("trips")[0].end)
	t.check(gap >= open, "the handler was called %v after the circuit opened for %v", gap, open)
}

func emptyBodiesPassTheFullChain(t *T) {
	bus := t.Open()
	trace := map[string]string{"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}
	msgs := []*core.Message{
		{ID: "nil", Key: "k"}, {ID: "empty", Body: []byte{}},
		{ID: "traced-nil", Key: "k", Headers: trace}, {ID: "traced-empty", Body: []byte{}, Headers: trace},
	}
	w := t.watchWith(t.fullChain(), bus, jobs, nil)
	t.publish(bus, jobs, msgs...)
	w.exactly(idsOf(msgs)...)
	for _, c := range w.all() {
		t.sameMessage(c.Message, msgs[slices.Index(idsOf(msgs), c.ID)])
	}
	t.await("the log line", func() bool { return strings.Contains(t.log.String(), "id=traced-nil") })
}
