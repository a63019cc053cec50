package core_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var errCut = errors.New("connection cut")

func outcomes(t *testing.T, err error) string {
	t.Helper()
	failure, ok := errors.AsType[*core.PublishError](err)
	if !ok {
		t.Fatalf("got %v, want a PublishError", err)
	}
	var words []string
	for _, r := range failure.Results {
		words = append(words, r.ID+":"+r.Outcome.String())
	}
	return strings.Join(words, " ")
}

func TestResendsKeepOrderAndLoseNothing(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			faults := rand.New(rand.NewPCG(seed, 2))
			bus := open(t, "mem://", onSend(func(_ context.Context, _ driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
				time.Sleep(time.Millisecond)
				stored := faults.IntN(len(records) + 1)
				switch faults.IntN(6) {
				case 0:
					return driver.NotSent(errCut)
				case 1:
					return errors.Join(store(records[:stored]), errCut)
				case 2:
					errs := driver.SendErrors(slices.Repeat([]error{errCut}, len(records)))
					clear(errs[:stored])
					return errors.Join(store(records[:stored]), errs)
				}
				return store(records)
			}))
			sub := subscribe(t, bus, jobs)
			var receipts []*core.Receipt
			var want []string
			for i := range 60 {
				a, b := strconv.Itoa(2*i), strconv.Itoa(2*i+1)
				receipt, err := bus.PublishAsync(t.Context(), jobs, &core.Message{ID: a, Key: "k"}, &core.Message{ID: b, Key: "k"})
				must(t, err)
				receipts, want = append(receipts, receipt), append(want, a, b)
				time.Sleep(time.Duration(i%3) * time.Millisecond)
			}
			for _, receipt := range receipts {
				must(t, receipt.Wait(t.Context()))
			}
			var first []string
			for _, id := range idsWithin(t, sub, time.Second) {
				if !slices.Contains(first, id) {
					first = append(first, id)
				}
			}
			if !slices.Equal(first, want) {
				t.Errorf("seed %d: first handled in the order %v", seed, first)
			}
		})
	}
}

func TestEachMessageGetsItsOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://?publish_timeout=5s", onSend(func(_ context.Context, _ driver.Destination, records []*driver.Record, _ func([]*driver.Record) error) error {
			errs := make(driver.SendErrors, len(records))
			for i, r := range records {
				errs[i] = map[string]error{"denied": driver.Refused(errCut), "unreachable": driver.NotSent(errCut), "lost": errCut, "overtaken": errCut}[r.ID]
				if r.ID == "overtaken" && len(records) < 5 {
					t.Error("a message was resent behind a later one of its key")
				}
			}
			return errs
		}))
		err := bus.Publish(t.Context(), jobs,
			&core.Message{ID: "overtaken", Key: "k"}, &core.Message{ID: "fine", Key: "k"},
			&core.Message{ID: "denied"}, &core.Message{ID: "unreachable"}, &core.Message{ID: "lost"})
		if got, want := outcomes(t, err), "overtaken:unknown fine:stored denied:refused unreachable:refused lost:unknown"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if !errors.Is(err, errCut) || !errors.Is(err, core.ErrRefused) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a cause is hidden: %v", err)
		}
	})
}

// hangIfStuck holds a batch that starts with the ID "stuck" until its context ends.
func hangIfStuck(ctx context.Context, _ driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
	if records[0].ID == "stuck" {
		<-ctx.Done()
		return ctx.Err()
	}
	return store(records)
}

func TestACallerThatLeavesHarmsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://", onSend(hangIfStuck))
		sub := subscribe(t, bus, jobs)
		publish := func(id string, patience time.Duration) <-chan error {
			result := make(chan error, 1)
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				result <- bus.Publish(ctx, jobs, &core.Message{ID: id})
			}()
			synctest.Wait()
			return result
		}
		stuck, hasty, patient := publish("stuck", 2*time.Second), publish("hasty", time.Second), publish("patient", time.Hour)
		if got := outcomes(t, <-stuck) + " " + outcomes(t, <-hasty); got != "stuck:unknown hasty:refused" {
			t.Error(got)
		}
		must(t, <-patient)
		if got := idsWithin(t, sub, time.Second); !slices.Equal(got, []string{"patient"}) {
			t.Errorf("delivered %v", got)
		}
	})
}

// A lone caller runs the driver's Send itself.
func TestALoneCallerIsFreedFromAStuckSend(t *testing.T) {
	for name, c := range map[string]struct {
		patience, closeAfter, took time.Duration
		want                       error
	}{
		"by its context":     {time.Second, time.Hour, time.Second, context.DeadlineExceeded},
		"by publish_timeout": {time.Hour, time.Hour, time.Minute, context.DeadlineExceeded},
		"by Close":           {time.Hour, time.Second, 2 * time.Second, core.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bus := open(t, "mem://", onSend(hangIfStuck))
				must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
				synctest.Wait()
				defer time.AfterFunc(c.closeAfter, func() { _ = bus.Close(t.Context()) }).Stop()
				ctx, cancel := context.WithTimeout(t.Context(), c.patience)
				defer cancel()
				began := time.Now()
				err := bus.Publish(ctx, jobs, &core.Message{ID: "stuck"})
				if took := time.Since(began); !errors.Is(err, c.want) || outcomes(t, err) != "stuck:unknown" || took != c.took {
					t.Errorf("got %v after %v", err, took)
				}
			})
		})
	}
}

func TestADriversPanicLeavesNoDestinationStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sends := 0
		bus := open(t, "mem://", onSend(func(_ context.Context, _ driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
			if sends++; sends == 2 {
				panic("a driver's fault")
			}
			return store(records)
		}))
		publish := func(ctx context.Context, m *core.Message) error { return bus.Publish(ctx, jobs, m) }
		must(t, publish(t.Context(), &core.Message{}))
		synctest.Wait()
		if err := core.Recover(publish)(t.Context(), &core.Message{}); err == nil {
			t.Fatal("the panic did not reach its caller")
		}
		must(t, publish(t.Context(), &core.Message{}))
	})
}

func TestAsyncPublishGoesThroughMiddleware(t *testing.T) {
	stamp := func(next core.PublishFunc) core.PublishFunc {
		return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			msgs[0].Headers["stamp"] = msgs[0].ID
			return next(ctx, to, msgs...)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		bus := open(t, "mem://", core.WithPublishMiddleware(stamp), onSend(func(_ context.Context, _ driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
			<-gate
			return store(records)
		}))
		sub, m := subscribe(t, bus, jobs), &core.Message{}
		receipt, err := bus.PublishAsync(t.Context(), jobs, m)
		must(t, err)
		synctest.Wait()
		select {
		case <-receipt.Done():
			t.Error("done before the broker confirmed")
		default:
		}
		close(gate)
		must(t, receipt.Wait(t.Context()))
		if d := receive(t, sub); d.Headers["stamp"] != receipt.IDs()[0] || m.ID != "" || m.Headers != nil {
			t.Errorf("delivered %+v; the caller's is %+v", d.Message, m)
		}
	})
}

func TestSteadyPublishingRecoversFromAnOutageLongerThanItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage, pace, timeout = 90 * time.Second, 100 * time.Millisecond, time.Minute
		began := time.Now()
		bus := open(t, "mem://", onSend(func(_ context.Context, _ driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
			if time.Since(began) < outage {
				return driver.ErrNotSent
			}
			return store(records)
		}))
		for time.Since(began) < 2*outage {
			at := time.Since(began)
			must(t, bus.PublishCallback(t.Context(), jobs, func(err error) {
				switch waited := time.Since(began) - at; {
				case at+timeout < outage && (!errors.Is(err, context.DeadlineExceeded) || waited != timeout):
					t.Errorf("published at %v: got %v after %v, want a timeout", at, err, waited)
				case at+timeout > outage+2*time.Second && err != nil && !t.Failed():
					t.Errorf("published at %v: %v", at, err)
				}
			}, &core.Message{}))
			time.Sleep(pace)
		}
		must(t, bus.Flush(t.Context()))
	})
}

func TestOneTimeoutDoesNotInterruptTheRestOfItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://", onSend(func(ctx context.Context, _ driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
			select {
			case <-time.After(40 * time.Second):
				return store(records)
			case <-ctx.Done():
				return ctx.Err()
			}
		}))
		must(t, bus.PublishOneWay(t.Context(), jobs, &core.Message{ID: "in the first batch"}))
		time.Sleep(time.Second)
		must(t, bus.PublishOneWay(t.Context(), jobs, &core.Message{ID: "times out in the second"}))
		time.Sleep(30 * time.Second)
		must(t, bus.Publish(t.Context(), jobs, &core.Message{ID: "has time for the second"}))
	})
}

func TestPublishInsideAnAsyncCallsMiddlewareWaitsForTheBroker(t *testing.T) {
	var bus *core.Bus
	var audited error
	audit := func(next core.PublishFunc) core.PublishFunc {
		return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			if to == jobs {
				audited = bus.Publish(ctx, events, &core.Message{})
			}
			return next(ctx, to, msgs...)
		}
	}
	bus = open(t, "mem://", core.WithPublishMiddleware(audit), onSend(func(_ context.Context, to driver.Destination, records []*driver.Record, store func([]*driver.Record) error) error {
		if to.Kind == driver.Topic {
			return driver.ErrRefused
		}
		return store(records)
	}))
	receipt, err := bus.PublishAsync(t.Context(), jobs, &core.Message{})
	must(t, err)
	if !errors.Is(audited, core.ErrRefused) {
		t.Errorf("Publish returned %v for a message that the broker refused", audited)
	}
	must(t, receipt.Wait(t.Context()))
}
