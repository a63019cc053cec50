package core_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// shortTimers is the built-in broker with timers that reach only so far.
type shortTimers struct {
	driver.Driver
	reach time.Duration
}

func (d shortTimers) Traits() driver.Traits { return driver.Traits{MaxDelay: d.reach} }

func (d shortTimers) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	wire := make([]*driver.Record, len(records))
	for i, r := range records {
		copied := *r
		if wire[i] = &copied; d.reach == 0 {
			// Smuggled past the broker's timers, and restored by Fetch.
			copied.Due = -r.Due
		} else if time.Until(time.UnixMilli(r.Due)) > d.reach+time.Millisecond {
			return driver.Refused(errors.New("the timer does not reach that far"))
		}
	}
	return d.Driver.Send(ctx, to, spec, wire)
}

func (d shortTimers) Consume(ctx context.Context, req driver.Membership, m driver.Member) error {
	return d.Driver.Consume(ctx, req, restoringMember{m})
}

type restoringMember struct{ driver.Member }

func (m restoringMember) Serve(c driver.Claim) {
	c.Feed = restoringFeed{c.Feed}
	m.Member.Serve(c)
}

type restoringFeed struct{ driver.Feed }

func (f restoringFeed) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	n, err := f.Feed.Fetch(ctx, into)
	for i := range n {
		copied := *into[i].Record
		copied.Due, into[i].Record = max(copied.Due, -copied.Due), &copied
	}
	return n, err
}

func withTimers(reach time.Duration) core.Option {
	return core.WithDriverWrapper(func(d driver.Driver) driver.Driver { return shortTimers{d, reach} })
}

func TestLadderIsOnTimeForAnyDelay(t *testing.T) {
	delays := []time.Duration{
		365 * 24 * time.Hour, 72*time.Hour + 1, 10 * time.Hour, time.Hour, 65 * time.Second,
		8 * time.Second, 1251 * time.Millisecond, time.Second, 1500 * time.Microsecond,
	}
	for _, reach := range []time.Duration{0, 48 * time.Hour} {
		t.Run(fmt.Sprint("timers reach ", reach), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bus := open(t, "mem://", withTimers(reach))
				subs := []*core.Subscription{subscribe(t, bus, events.Group("g")), subscribe(t, bus, events.Live())}
				start := time.Now()
				for _, delay := range delays {
					must(t, bus.Publish(t.Context(), events, &core.Message{Key: "k", DeliverAt: start.Add(delay)}))
				}
				for _, delay := range slices.Backward(delays) {
					for _, sub := range subs {
						receive(t, sub).Ack()
						if late := time.Since(start) - delay; late < 0 || late > time.Millisecond {
							t.Errorf("a delay of %v came %v late", delay, late)
						}
					}
				}
			})
		})
	}
}

func TestLadderHandsOverWithoutLossOrRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://", withTimers(0))
		var want, got []string
		for i := range 2000 {
			id := strconv.Itoa(i)
			want = append(want, id)
			must(t, bus.Publish(t.Context(), jobs, &core.Message{ID: id, DeliverAt: time.Now().Add(time.Duration(i*7919%30000) * time.Millisecond)}))
		}
		for start := time.Now(); time.Since(start) < time.Minute; {
			sub := subscribe(t, bus, jobs)
			ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
			for d, err := sub.Receive(ctx); err == nil; d, err = sub.Receive(ctx) {
				if got = append(got, d.ID); time.Now().Before(d.DeliverAt) {
					t.Errorf("%s came early", d.ID)
				}
				d.Ack()
			}
			cancel()
			must(t, sub.Close(t.Context()))
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("got %d deliveries for %d messages", len(got), len(want))
		}
	})
}

func TestRetriesClimbTheLadder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://", withTimers(0))
		sub, dead := subscribe(t, bus, jobs), subscribe(t, bus, core.DeadLetters(jobs))
		must(t, bus.Publish(t.Context(), jobs, &core.Message{}))
		failed := time.Now()
		for attempt, least := 1, time.Duration(0); attempt <= 10; attempt++ {
			d := receive(t, sub)
			if wait := time.Since(failed); d.Attempt != attempt || wait < least*5/6 || wait > least*6/5+time.Millisecond {
				t.Errorf("attempt %d came as %d after %v, want about %v", attempt, d.Attempt, wait, least)
			}
			failed, least = time.Now(), max(time.Second, 2*least)
			d.Fail(errCut)
		}
		if why, _ := core.DeadLetterOf(receive(t, dead).Message); why.Attempts != 10 {
			t.Errorf("dead letter %+v", why)
		}
	})
}
