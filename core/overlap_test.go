package core_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// slowSends is a driver whose sends take a second. It notes what each had, and when it began.
type slowSends struct {
	driver.Driver
	overlap bool
	began   time.Time

	mu    sync.Mutex
	sends []string
}

func (s *slowSends) Traits() driver.Traits { return driver.Traits{Overlap: s.overlap} }

func (s *slowSends) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	note := []string{time.Since(s.began).String()}
	for _, r := range records {
		note = append(note, r.ID)
	}
	s.mu.Lock()
	s.sends = append(s.sends, strings.Join(note, " "))
	s.mu.Unlock()
	time.Sleep(time.Second)
	return s.Driver.Send(ctx, to, spec, records)
}

func TestOnlyCallsWithNoOrderOverlap(t *testing.T) {
	for name, c := range map[string]struct {
		overlap bool
		calls   string
		want    []string
	}{
		"not by default":       {false, "a b c", []string{"0s a", "1s b c"}},
		"two at most":          {true, "a b c d", []string{"0s a", "0s b", "1s c", "1s d"}},
		"no key":               {true, "a keyed", []string{"0s a", "1s keyed"}},
		"no async call":        {true, "a async", []string{"0s a", "1s async"}},
		"none behind an async": {true, "async a", []string{"0s async", "1s a"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				slow := &slowSends{overlap: c.overlap}
				bus := open(t, "mem://", core.WithDriverWrapper(func(d driver.Driver) driver.Driver { slow.Driver = d; return slow }))
				// An async call that is over must hold nothing back.
				must(t, bus.PublishOneWay(t.Context(), jobs, &core.Message{}))
				must(t, bus.Flush(t.Context()))
				synctest.Wait()
				slow.began, slow.sends = time.Now(), nil

				var calls sync.WaitGroup
				for id := range strings.FieldsSeq(c.calls) {
					m, publish := &core.Message{ID: id}, bus.Publish
					switch id {
					case "keyed":
						m.Key = "k"
					case "async":
						publish = bus.PublishOneWay
					}
					calls.Go(func() {
						if err := publish(t.Context(), jobs, m); err != nil {
							t.Error(err)
						}
					})
					synctest.Wait()
				}
				calls.Wait()
				must(t, bus.Flush(t.Context()))
				if slices.Sort(slow.sends); !slices.Equal(slow.sends, c.want) {
					t.Errorf("got %q, want %q", slow.sends, c.want)
				}
			})
		})
	}
}
