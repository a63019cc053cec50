package pump

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
)

// Prefetch is a window that lets one batch gather while another is handled.
const Prefetch = 2 * batchCount

// Limits end [Consume]. Zero means no limit.
type Limits struct {
	// Count is the number of messages to take.
	Count int
	// Idle is how long a connected source may stay silent.
	Idle time.Duration
}

// Consume passes batches to handle, one at a time, and then leaves the
// subscription. No two messages of a batch share a key. What handle does not ack
// goes back to the broker, and spends no attempt.
//
// When ctx ends it drains, and that is no error. The context of handle lasts
// until the drain has taken too long.
func Consume(ctx context.Context, sub *core.Subscription, limits Limits, handle func(context.Context, []*core.Delivery) error) error {
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	working, stopWorking := Linger(ctx, drainTimeout)
	defer stopWorking()
	receiving, stopReceiving := context.WithCancel(working)
	defer stopReceiving()

	batches := newBatcher[*core.Delivery]()
	var helpers sync.WaitGroup
	helpers.Go(func() {
		defer batches.close()
		for taken := 0; limits.Count == 0 || taken < limits.Count; taken++ {
			// It fails only when it is stopped, or the drain is over.
			d, err := sub.Receive(receiving)
			if err != nil || !batches.put(d, d.Message) {
				return
			}
		}
	})
	// Close, below, reports the outcome of a drain.
	defer context.AfterFunc(ctx, func() { _ = sub.Drain(working) })()

	var err error
	for err == nil {
		busy := whenIdle(sub, limits.Idle, finish)
		batch := batches.take()
		if busy(); len(batch) == 0 {
			break
		}
		err = handle(working, batch)
	}
	stopReceiving()
	batches.close()
	helpers.Wait()

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), core.DrainTimeout)
	defer cancel()
	return errors.Join(err, sub.Close(leaving))
}

// whenIdle calls finish after a silence, unless stop is called first. A source
// has not run dry while it is out of reach, or its filter is passing messages over.
func whenIdle(sub *core.Subscription, silence time.Duration, finish func()) (stop func()) {
	if silence == 0 {
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		const checks = 10
		ticker := time.NewTicker(max(silence/checks, time.Millisecond))
		defer ticker.Stop()
		before := sub.Stats()
		for quiet := 0; quiet < checks; {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			now := sub.Stats()
			if quiet++; now != before || sub.Health() != nil {
				quiet, before = 0, now
			}
		}
		finish()
	}()
	return func() { close(stopped) }
}
