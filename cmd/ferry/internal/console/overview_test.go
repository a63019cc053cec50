package console

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// watched counts what the console asks of the real driver, and can make that slow or fail.
type watched struct {
	driver.Driver
	pings, inspections    atomic.Int64
	silent, slow, refuses atomic.Bool
}

func (w *watched) option() core.Option {
	return core.WithDriverWrapper(func(d driver.Driver) driver.Driver { w.Driver = d; return w })
}

func (w *watched) Ping(ctx context.Context) error {
	if w.pings.Add(1); w.silent.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	return w.Driver.Ping(ctx)
}

func (w *watched) Inspect(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Stats, error) {
	if w.inspections.Add(1); w.slow.Load() {
		time.Sleep(3 * time.Second)
	}
	if w.refuses.Load() {
		return driver.Stats{}, errors.New("access denied")
	}
	return w.Driver.Inspect(ctx, src, spec)
}

func TestUnknownIsNull(t *testing.T) {
	f := newFixture(t)
	f.must(f.bus.Declare(t.Context(), news.Group("g")))
	f.must(f.bus.Publish(t.Context(), news, &core.Message{}))
	got := ask[struct{ Entries []map[string]any }](f, "overview", struct{}{}).Entries
	if len(got) != 2 || got[0]["backlog"] != nil || got[0]["published"] != 1.0 || got[1]["backlog"] != 1.0 || got[1]["consumers"] != 0.0 {
		t.Errorf("got %v", got)
	}
}

func TestPagesShareOneListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broker watched
		f := newFixture(t, broker.option())
		for i := range 999 {
			f.must(f.bus.Declare(t.Context(), news.Group(fmt.Sprint("g", i))))
		}
		broker.inspections.Store(0)
		var pages sync.WaitGroup
		for range 5 {
			pages.Go(func() {
				for range 4 {
					if w := f.serve(f.request("overview", "{}")); strings.Count(w.Body.String(), `"name"`) != 1000 {
						t.Errorf("status %d: %.200s", w.Code, w.Body)
					}
					time.Sleep(4 * time.Second)
				}
			})
		}
		pages.Wait()
		// A thousand entries earn a rest of 10 s, so of the calls at 0, 4, 8 and 12 s two are passed on.
		if n := broker.inspections.Load(); n != 2000 {
			t.Errorf("%d inspections, want 2000", n)
		}
	})
}

func TestTroubledBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broker watched
		f := newFixture(t, broker.option())
		f.must(f.bus.Declare(t.Context(), jobs))
		get := func() overview { return ask[overview](f, "overview", struct{}{}) }

		broker.silent.Store(true)
		broker.pings.Store(0)
		began := time.Now()
		get()
		o := get()
		if !o.Down || !strings.Contains(o.Problem, "no answer in time") || time.Since(began) != healthTimeout || broker.pings.Load() != 1 {
			t.Errorf("silent: %+v after %v and %d pings", o, time.Since(began), broker.pings.Load())
		}

		broker.silent.Store(false)
		broker.slow.Store(true)
		broker.refuses.Store(true)
		time.Sleep(time.Duration(o.Next) * time.Millisecond)
		if o = get(); o.Down || !strings.Contains(o.Problem, "access denied") || o.Next < 15000 {
			t.Errorf("refusing slowly: %+v", o)
		}

		broker.refuses.Store(false)
		time.Sleep(time.Duration(o.Next) * time.Millisecond)
		if o = get(); o.Problem != "" || len(o.Entries) != 1 || o.Next < 15000 {
			t.Errorf("slow: %+v", o)
		}
	})
}
