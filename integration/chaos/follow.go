package chaos

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/ferry/ferry/integration/chaos/workload"
)

const (
	lookInterval = 250 * time.Millisecond
	// stuckAfter is how long a run waits without progress before it gives up.
	stuckAfter = 90 * time.Second
	// backlogSeconds, times the rate, is how many deliveries may be open before the publishers slow down.
	backlogSeconds = 10
)

// look reads the news of the history, and lets see use the ledger.
func (r *run) look(see func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := len(r.events)
	var err error
	r.events, err = r.file.ReadNew(r.events)
	r.must(err)
	for _, e := range r.events[known:] {
		r.ledger.Add(e)
	}
	see()
}

// await waits until nothing is left. It fails the run if what is left stops shrinking.
func (r *run) await(what string, left func() int) {
	for least, since := -1, time.Now(); least != 0 && r.sleep(lookInterval); {
		r.look(func() {
			if now := max(left(), 0); now < least || least < 0 {
				least, since = now, time.Now()
			} else if time.Since(since) > stuckAfter {
				r.fail(fmt.Errorf("waited %v in vain for %s, with %d left; idle lanes: %v", stuckAfter, what, now, r.ledger.Idle()))
			}
		})
	}
}

// follow keeps the publishers from outrunning the consumers on a slow machine, until stop is called.
func (r *run) follow() (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var following sync.WaitGroup
	following.Go(func() {
		for braking := false; ctx.Err() == nil; time.Sleep(lookInterval) {
			r.look(func() {
				switch behind := r.ledger.Open > backlogSeconds*r.Rate; {
				case behind == braking:
				case behind:
					braking = true
					r.must(os.WriteFile(workload.BrakePath(r.folder), nil, 0o644))
				default:
					braking = false
					r.must(os.Remove(workload.BrakePath(r.folder)))
				}
			})
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}
