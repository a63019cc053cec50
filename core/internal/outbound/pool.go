// Package outbound gets records confirmed: it batches the calls that wait for a
// destination, keeps their order, and resends what failed.
package outbound

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/topology"
)

// ErrClosed is returned by calls on something that was closed.
var ErrClosed = errors.New("ferry: closed")

// Pool has a sender for each destination.
type Pool struct {
	driver   driver.Driver
	traits   driver.Traits
	topology *topology.Topology
	timeout  time.Duration

	life    context.Context
	abort   context.CancelCauseFunc
	running sync.WaitGroup

	// mu guards the senders and their jobs.
	mu      sync.RWMutex
	closed  bool
	senders map[track]*sender
}

// A track names a sender. Where the driver lets sends overlap, a destination has a
// side track too, for calls whose order does not matter.
type track struct {
	to   driver.Destination
	side bool
}

// New returns a pool whose jobs give up after timeout.
func New(d driver.Driver, traits driver.Traits, t *topology.Topology, timeout time.Duration) *Pool {
	if traits.ShardOf == nil {
		traits.ShardOf = driver.ShardOf
	}
	p := &Pool{driver: d, traits: traits, topology: t, timeout: timeout, senders: map[track]*sender{}}
	p.life, p.abort = context.WithCancelCause(context.Background())
	return p
}

// TrySend stores records on the caller's goroutine, if the backend can do that
// at once and no earlier job would be overtaken.
func (p *Pool) TrySend(to driver.Destination, records []*driver.Record) bool {
	if p.traits.TrySend == nil {
		return false
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	spec := driver.Spec{Shared: true}
	if s := p.senders[track{to: to}]; s != nil {
		if !s.declared || s.active {
			return false
		}
		spec.Shards, spec.Shared = s.spec.Shards, s.spec.Shared
	} else if to.Kind != driver.Reply {
		return false
	}
	p.assignShards(&spec, records)
	return !p.closed && p.traits.TrySend(to, records)
}

func (p *Pool) assignShards(spec *driver.Spec, records []*driver.Record) {
	if !spec.Shared {
		return
	}
	for _, r := range records {
		shard := int32(driver.AnyShard)
		if r.Key != "" && spec.Shards > 0 {
			shard = int32(p.traits.ShardOf(r.Key, spec.Shards))
		}
		// On a resend the driver may still be reading the record.
		if r.Shard != shard {
			r.Shard = shard
		}
	}
}

// Submit queues a job behind the others for its destination. It does not block.
func (p *Pool) Submit(j *Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.queue(j, track{to: j.To}); s != nil {
		go s.run(0)
	}
}

// Send is Submit and Wait. If nothing else is under way, the first attempt is
// made on the caller's goroutine, which saves waking two threads.
func (p *Pool) Send(ctx context.Context, j *Job) {
	p.mu.Lock()
	switch s := p.queue(j, p.trackFor(j)); {
	case s == nil:
		p.mu.Unlock()
	case s.declared:
		stop := context.AfterFunc(ctx, func() { p.Wait(ctx, j) })
		s.runFirst()
		stop()
	default:
		p.mu.Unlock()
		go s.run(0)
	}
	p.Wait(ctx, j)
}

// trackFor picks the shorter queue for a job whose caller waits, unless it has a
// key's order to keep or background jobs to follow.
func (p *Pool) trackFor(j *Job) track {
	on := track{to: j.To}
	if !p.traits.Overlap {
		return on
	}
	main, side := p.senders[on], p.senders[track{j.To, true}]
	on.side = main != nil && main.declared && main.background == 0 &&
		len(main.jobs) > 0 && (side == nil || len(side.jobs) < len(main.jobs)) &&
		!slices.ContainsFunc(j.Records, func(r *driver.Record) bool { return r.Key != "" })
	return on
}

// queue returns the job's sender if the caller has to run it. p.mu must be held.
func (p *Pool) queue(j *Job, on track) *sender {
	j.done, j.deadline = make(chan struct{}), time.Now().Add(p.timeout)
	if p.closed {
		j.giveUp(ErrClosed, nil)
		j.end()
		return nil
	}
	s := p.senders[on]
	if s == nil {
		s = &sender{pool: p, track: on}
		if j.To.Kind == driver.Reply {
			s.spec, s.declared = driver.Spec{Shared: true}, true
		}
		p.senders[on] = s
	}
	j.sender, s.jobs = s, append(s.jobs, j)
	s.calls.Add()
	if j.Background {
		s.background++
	}
	if !s.timing {
		s.expireIn(p.timeout)
	}
	if s.active {
		return nil
	}
	s.active = true
	p.running.Add(1)
	return s
}

// Wait returns when a job is over, and ends it if ctx ends first. What was not
// yet sent then never is.
func (p *Pool) Wait(ctx context.Context, j *Job) {
	select {
	case <-j.done:
		return
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !j.over {
		j.sender.abandon(j, ctx.Err())
	}
}

// Forget makes the next send to a destination declare it again.
func (p *Pool) Forget(to driver.Destination) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, side := range []bool{false, true} {
		if s := p.senders[track{to, side}]; s != nil {
			s.declared = false
		}
	}
}

// Flush waits for the background jobs that were submitted before it.
func (p *Pool) Flush(ctx context.Context) error {
	return p.await(ctx, func(j *Job) bool { return j.Background })
}

func (p *Pool) await(ctx context.Context, wanted func(*Job) bool) error {
	var jobs []*Job
	p.mu.RLock()
	for _, s := range p.senders {
		for _, j := range s.jobs {
			if !j.over && wanted(j) {
				jobs = append(jobs, j)
			}
		}
	}
	p.mu.RUnlock()
	for _, j := range jobs {
		select {
		case <-j.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// callerGrace lets a Publish that races with Close learn its outcome.
const callerGrace = time.Second

// Close sees the background jobs through until ctx ends, then fails the rest.
func (p *Pool) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	err := p.Flush(ctx)
	grace, cancel := context.WithTimeout(ctx, callerGrace)
	defer cancel()
	_ = p.await(grace, func(*Job) bool { return true }) // Their callers get the error.
	p.abort(ErrClosed)
	p.running.Wait()
	return err
}
