package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	// briskPoll is the wait after a publish in this process. It doubles while
	// nothing comes.
	briskPoll = time.Millisecond
	// gathering is the wait after a batch of several rows, which lets a steady
	// flow of commits share the next fetch and delete.
	gathering = 5 * time.Millisecond
	// patience is how long a slow destination may hold up the others.
	patience = time.Second
	// maxSlowFlights bounds what is in memory while the broker is away.
	maxSlowFlights = 32
	// stepTimeout frees a relay from a database connection that stopped moving.
	stepTimeout = time.Minute
	// stopGrace bounds each of waiting for confirms and deleting their rows.
	stopGrace = 5 * time.Second
)

// Relay publishes committed messages to the bus, and deletes each once it is
// confirmed. Run it in any number of processes: one leads and the rest stand by.
//
// It rides out failures of the database and the broker, which it logs to the bus's
// logger. When ctx ends, it gives what it has sent up to 5 s to be confirmed,
// hands over, and returns nil. It returns [core.ErrClosed] on finding the bus closed.
func (o *Outbox[Tx]) Relay(ctx context.Context) error {
	// Not ctx, whose correlation ID or trace the messages would take on.
	flying, abort := context.WithCancel(context.Background())
	defer abort()
	r := &relay{
		settings: o.settings, table: o.table, bus: o.bus, stirred: o.stirred,
		turn: newLeadership(o.table, o.lease), flying: flying,
		flights: map[string]bool{}, landings: make(chan *flight),
	}
	r.run(ctx)
	return r.stop(abort)
}

// A relay does all of its database work on one goroutine, and publishes on one
// more for each destination.
type relay struct {
	settings
	table   *table
	bus     *core.Bus
	stirred <-chan struct{}
	turn    *leadership

	flying   context.Context
	flights  map[string]bool
	landings chan *flight
	// landed are the flights whose outcome is not yet in the table.
	landed []*flight

	// progressed is when the relay last got somewhere, or had nothing to do.
	progressed time.Time
	nextRetry  time.Time
	poll       time.Duration
	busClosed  bool
}

func (r *relay) run(ctx context.Context) {
	backoff := core.Backoff{Initial: 50 * time.Millisecond, Max: 5 * time.Second}
	for failures := 0; ctx.Err() == nil && !r.busClosed; {
		bounded, cancel := context.WithTimeout(ctx, stepTimeout)
		err := r.step(bounded)
		cancel()
		if err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		failures++
		r.bus.Logger().Warn("outbox: the relay cannot use the database, and will try again", "error", err)
		sleep(ctx, backoff.Delay(failures))
	}
}

func (r *relay) step(ctx context.Context) error {
	if err := r.settle(ctx); err != nil {
		return err
	}
	if leads, err := r.lead(ctx); err != nil || !leads {
		return err
	}
	if time.Now().After(r.nextRetry) {
		if err := r.table.retry(ctx); err != nil {
			return err
		}
		r.nextRetry = time.Now().Add(r.retryInterval)
	}
	if len(r.flights) >= maxSlowFlights {
		r.rest(ctx, r.pollInterval, nil)
		return nil
	}

	start := time.Now()
	rows, err := r.table.fetch(ctx, slices.Collect(maps.Keys(r.flights)))
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		r.idle(ctx, time.Since(start))
		return nil
	}
	r.poll = 0
	if err := r.forward(ctx, rows); err != nil || len(rows) == rowsPerFetch {
		return err
	}
	if err := r.settle(ctx); err != nil {
		return err
	}
	wait := briskPoll
	if len(rows) > 1 {
		wait = min(gathering, r.pollInterval)
	}
	r.rest(ctx, wait, nil)
	return nil
}

// lead reports whether it is this relay's turn, and waits a while if it is not.
func (r *relay) lead(ctx context.Context) (bool, error) {
	if !r.turn.held() {
		r.progressed = time.Now()
	} else if time.Since(r.progressed) > r.lease {
		// Another relay may have a better way to the broker.
		err := r.turn.resign(ctx)
		sleep(ctx, 2*r.turn.standby())
		return false, err
	}
	leads, err := r.turn.keep(ctx)
	if err == nil && !leads {
		r.nextRetry = time.Time{}
		r.rest(ctx, r.turn.standby(), nil)
	}
	return leads, err
}

func (r *relay) idle(ctx context.Context, fetchTook time.Duration) {
	r.poll = min(max(2*r.poll, briskPoll), r.pollInterval, r.lease/3)
	if len(r.flights) > 0 {
		// The fetch had to pass over a slow destination's backlog, so do it seldom.
		r.rest(ctx, min(max(r.poll, 10*fetchTook), r.lease/3), nil)
		return
	}
	if stirred := r.rest(ctx, r.poll, r.stirred); stirred {
		r.poll = 0
		r.rest(ctx, briskPoll, nil)
	}
	r.progressed = time.Now()
}

// forward starts a flight for each destination, and waits for them within reason.
func (r *relay) forward(ctx context.Context, rows []*row) error {
	var blocked []int64
	started := map[string]*flight{}
	for _, row := range rows {
		if row.retried {
			// However many are refused, the others get an interval to themselves.
			r.nextRetry = time.Now().Add(r.retryInterval)
		}
		if row.blocked {
			blocked = append(blocked, row.seq)
			continue
		}
		if started[row.destination] == nil {
			started[row.destination] = &flight{bus: r.bus, lease: r.turn, destination: row.destination}
		}
		started[row.destination].rows = append(started[row.destination].rows, row)
	}
	if len(blocked) > 0 {
		if err := r.table.hold(ctx, blocked); err != nil {
			return err
		}
		r.progressed = time.Now()
	}
	if !r.turn.held() {
		return nil
	}
	for destination, f := range started {
		r.flights[destination] = true
		go r.fly(f)
	}

	limit := time.NewTimer(min(patience, r.lease/3))
	defer limit.Stop()
	for len(started) > 0 {
		select {
		case f := <-r.landings:
			r.land(f)
			delete(started, f.destination)
		case <-limit.C:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func (r *relay) fly(f *flight) {
	f.run(r.flying)
	if f.failure != nil && r.flying.Err() == nil && !errors.Is(f.failure, core.ErrClosed) {
		r.bus.Logger().Warn("outbox: the relay cannot publish, and will try again", "to", f.destination, "error", f.failure)
		sleep(r.flying, patience)
	}
	r.landings <- f
}

func (r *relay) land(f *flight) {
	delete(r.flights, f.destination)
	r.landed = append(r.landed, f)
	r.busClosed = r.busClosed || errors.Is(f.failure, core.ErrClosed)
}

// rest waits for d, unless a flight lands or wake is signalled, which it reports.
func (r *relay) rest(ctx context.Context, d time.Duration, wake <-chan struct{}) (woken bool) {
	select {
	case f := <-r.landings:
		r.land(f)
	case <-wake:
		return true
	case <-time.After(d):
	case <-ctx.Done():
	}
	return false
}

func (r *relay) stop(abort func()) error {
	defer time.AfterFunc(stopGrace, abort).Stop()
	for len(r.flights) > 0 {
		r.land(<-r.landings)
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if err := errors.Join(r.settle(ctx), r.turn.resign(ctx)); err != nil {
		r.bus.Logger().Warn("outbox: the relay could not hand over, so the next may wait and repeat messages", "error", err)
	}
	if r.busClosed {
		return fmt.Errorf("outbox: the relay's bus: %w", core.ErrClosed)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
