package dedup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// renewalsPerLease leaves room for three renewals in a row to fail.
const renewalsPerLease = 6

// renewer keeps all running claims alive with one timer and one call to the
// store a round. It has a goroutine only during that call.
type renewer struct {
	store           Store
	lease, interval time.Duration
	logger          *slog.Logger
	epoch           time.Time

	mu      sync.Mutex
	running []*lease
	armed   bool
	// abandon ends the current call to the store, once no claim needs it.
	abandon context.CancelFunc
}

func newRenewer(store Store, lease time.Duration, logger *slog.Logger) *renewer {
	return &renewer{store: store, lease: lease, interval: lease / renewalsPerLease, logger: logger, epoch: time.Now()}
}

// now reads only the monotonic clock, at half the cost of time.Now.
func (r *renewer) now() time.Duration { return time.Since(r.epoch) }

func (r *renewer) add(l *lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l.index = len(r.running)
	r.running = append(r.running, l)
	if !r.armed {
		r.armed = true
		time.AfterFunc(r.interval, r.round)
	}
}

func (r *renewer) remove(l *lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.running) - 1
	r.running[l.index] = r.running[last]
	r.running[l.index].index = l.index
	r.running[last] = nil
	r.running = r.running[:last]
	if last == 0 && r.abandon != nil {
		r.abandon()
		r.abandon = nil
	}
}

func (r *renewer) round() {
	ctx, cancel := context.WithTimeout(context.Background(), r.interval)
	defer cancel()
	r.mu.Lock()
	leases := slices.Clone(r.running)
	r.armed, r.abandon = len(leases) > 0, cancel
	r.mu.Unlock()
	if len(leases) == 0 {
		return
	}

	start := r.now()
	held, err := r.renew(ctx, leases)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		r.logger.Warn("dedup: cannot renew leases", "count", len(leases), "error", err)
	}
	// The next round may not have its answer until then.
	horizon := r.now() + 2*r.interval
	for i, l := range leases {
		switch {
		case err == nil && held[i]:
			l.confirmed = start
		case err == nil || l.confirmed+r.lease <= horizon:
			l.ctx.Cancel(ErrLeaseLost)
		}
	}
	time.AfterFunc(start+r.interval-r.now(), r.round)
}

func (r *renewer) renew(ctx context.Context, leases []*lease) ([]bool, error) {
	claims := make([]Claim, len(leases))
	for i, l := range leases {
		claims[i] = l.claim
	}
	held, err := r.store.Renew(ctx, claims, r.lease)
	if err == nil && len(held) != len(claims) {
		err = fmt.Errorf("the store gave %d answers for %d claims", len(held), len(claims))
	}
	return held, err
}
