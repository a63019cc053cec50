package ferrytest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/topology"
)

// WaitIdle returns once every message for a subscribed source has been handled
// or dead-lettered, with all that its handlers published. It waits out retries,
// but not a DeliverAt that lies ahead. If ctx ends, the error says what is left.
func (b *Bus) WaitIdle(ctx context.Context) error {
	var idleSince <-chan struct{}
	var busy error
	for {
		if err := b.Flush(ctx); err != nil {
			return errors.Join(err, busy)
		}
		b.tap.mu.Lock()
		changed := b.tap.changed
		b.tap.mu.Unlock()
		found := b.tap.busy(ctx)
		if err := ctx.Err(); err != nil && errors.Is(found, err) {
			// This look was cut short, so the one before says what is left.
			return errors.Join(err, busy)
		}
		if busy = found; busy == nil && idleSince == changed {
			return nil
		}
		// The broker's own timers are out of sight, so look again shortly.
		pause := time.Second
		if idleSince = nil; busy == nil {
			idleSince, pause = changed, time.Millisecond
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), busy)
		}
	}
}

// A subscription lasts until its stop channel closes, through disconnects.
type subscription struct {
	source driver.Source
	stop   <-chan struct{}
}

// tally is what the tap has seen.
type tally struct {
	changed    chan struct{}
	subscribed map[subscription]driver.Spec
	members    map[*member]struct{}
	unacked    int
	// delayed has the due times of a queue's delayed messages.
	delayed map[driver.Destination][]int64
	// used has the destinations that were sent anything.
	used map[driver.Destination]bool
}

func newTally() tally {
	return tally{
		changed: make(chan struct{}), subscribed: map[subscription]driver.Spec{}, members: map[*member]struct{}{},
		delayed: map[driver.Destination][]int64{}, used: map[driver.Destination]bool{},
	}
}

func (t *tally) listenersOf(to driver.Destination) (listeners []*member) {
	for m := range t.members {
		if !m.source.Durable() && m.source.Destination == to {
			listeners = append(listeners, m)
		}
	}
	return listeners
}

func (t *tally) sent(to driver.Destination, records []*driver.Record, listeners []*member) {
	t.used[to] = true
	role, _ := names.RoleOf(to)
	for _, r := range records {
		if r.Due != 0 && role != names.Retry {
			t.delayed[to] = append(t.delayed[to], r.Due)
		}
		for _, m := range listeners {
			m.owed = append(m.owed, r.Due)
		}
	}
}

func countAhead(dueTimes []int64) (n int) {
	now := time.Now()
	for _, due := range dueTimes {
		// A due time is rounded up, so the last millisecond counts as reached.
		if due > now.UnixMilli()+1 {
			n++
		}
	}
	return n
}

// busy returns what keeps the bus from being idle, or nil.
func (t *tap) busy(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.subscribed, func(s subscription, _ driver.Spec) bool {
		select {
		case <-s.stop:
			return true
		default:
			return false
		}
	})
	joined := map[driver.Source]int{}
	for m := range t.members {
		joined[m.source]++
		if m.acked < len(m.owed)-countAhead(m.owed) {
			return fmt.Errorf("a subscriber of %s has messages left", names.Format(m.source))
		}
	}
	for s, spec := range t.subscribed {
		if joined[s.source]--; joined[s.source] < 0 {
			return fmt.Errorf("a subscriber of %s is not connected", names.Format(s.source))
		}
		if err := t.backlog(ctx, s.source, spec); err != nil {
			return err
		}
		for _, lane := range topology.Lanes(s.source) {
			if _, known := t.subscribed[subscription{lane, s.stop}]; !known && t.used[lane.Destination] {
				return fmt.Errorf("%s has not been joined yet", names.Format(lane))
			}
		}
	}
	if t.unacked > 0 {
		return fmt.Errorf("%d messages are being handled", t.unacked)
	}
	return nil
}

func (t *tap) backlog(ctx context.Context, src driver.Source, spec driver.Spec) error {
	if !src.Durable() {
		return nil
	}
	stats, err := t.Inspect(ctx, src, spec)
	if src.Kind == driver.Queue {
		stats.Backlog -= int64(countAhead(t.delayed[src.Destination]))
	}
	if err == nil && stats.Backlog > 0 {
		err = fmt.Errorf("%s has %d messages left", names.Format(src), stats.Backlog)
	}
	return err
}
