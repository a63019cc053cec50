package outbound

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/retry"
	"github.com/ferry/ferry/core/internal/topology"
	"github.com/ferry/ferry/internal/regroup"
)

// A batch takes whole jobs until it has this many bytes.
const batchBytes = 4 << 20

var errOvertaken = errors.New("ferry: not resent, because a later message with its key was stored")

// A sender has one batch in flight at a time. That keeps order through resends,
// and makes a batch of whatever arrived meanwhile, with no timer.
type sender struct {
	pool *Pool
	track

	spec        driver.Spec
	declared    bool
	active      bool
	jobs        []*Job
	lastFailure error
	// While a batch is in flight, waiting counts its jobs that are not over.
	waiting int
	cancel  context.CancelFunc
	// background counts the background jobs that are not over.
	background int
	// dropped counts the jobs given up since the last sweep of jobs.
	dropped int
	// expiry runs while timing is set, and gives up the jobs that time out.
	expiry *time.Timer
	timing bool
	calls  regroup.Calls
	// roundTrip is how long the last attempt took.
	roundTrip time.Duration
}

// A slot says whose record is at some index of a batch.
type slot struct {
	job   *Job
	index int
}

// runFirst makes an attempt for the one job of a sender that was idle, and leaves
// the rest to a goroutine. It releases the pool's lock.
func (s *sender) runFirst() {
	failures := 1
	// Deferred, so that a caller who recovers from a panic leaves no sender stuck.
	defer func() {
		if _, more := s.prune(); more {
			go s.run(failures)
		} else {
			s.pool.running.Done()
		}
	}()
	if s.send() {
		failures = 0
	}
}

func (s *sender) run(failures int) {
	defer s.pool.running.Done()
	for {
		calls := s.calls.Count()
		ended, more := s.prune()
		if !more {
			return
		}
		if ended > 1 {
			s.calls.Await(calls+uint64(ended), s.roundTrip)
		}
		if failures > 0 {
			retry.Sleep(s.pool.life, failures)
		}
		if failures++; s.pool.life.Err() == nil && s.declare() {
			if s.pool.mu.Lock(); s.send() {
				failures = 0
			}
		}
	}
}

// prune ends the jobs that need no more attempts, and returns their number.
// Unless that is several, it stops a sender that has no more.
func (s *sender) prune() (ended int, more bool) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	aborted := context.Cause(p.life)
	s.jobs = slices.DeleteFunc(s.jobs, func(j *Job) bool {
		switch {
		case j.over:
			return true
		case j.settled():
		case aborted != nil:
			j.giveUp(aborted, s.lastFailure)
		default:
			return false
		}
		j.end()
		ended++
		return true
	})
	if s.dropped = 0; len(s.jobs) > 0 || ended > 1 {
		return ended, true
	}
	s.active, s.timing = false, false
	s.expiry.Stop()
	if s.to.Kind == driver.Reply {
		delete(p.senders, s.track)
	}
	return ended, false
}

func (s *sender) declare() (ok bool) {
	p := s.pool
	p.mu.RLock()
	declared := s.declared
	p.mu.RUnlock()
	if declared {
		return true
	}
	ctx, cancel := context.WithTimeout(p.life, p.timeout)
	defer cancel()
	spec, err := p.topology.Declare(ctx, driver.Source{Destination: s.to}, topology.Wish{})

	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		s.spec, s.declared = spec, true
		return true
	}
	if ctx.Err() == nil {
		s.lastFailure = err
	}
	if retry.Final(err) {
		for _, j := range s.jobs {
			if !j.over {
				j.giveUp(err, nil)
			}
		}
	}
	return false
}

// send makes one attempt, which lasts while any of its jobs does, and reports
// whether nothing needs another. It releases the pool's lock.
func (s *sender) send() (ok bool) {
	p := s.pool
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	records, slots := s.gather()
	spec := s.spec
	s.cancel = cancel
	p.mu.Unlock()
	if len(records) == 0 {
		return true
	}

	p.assignShards(&spec, records)
	began := time.Now()
	err := p.driver.Send(ctx, s.to, spec, records)
	s.roundTrip = time.Since(began)

	p.mu.Lock()
	defer p.mu.Unlock()
	ok = s.record(records, slots, err)
	if ok {
		s.lastFailure = nil
	} else if s.declared = false; ctx.Err() == nil {
		s.lastFailure = err
	}
	return ok
}

func (s *sender) gather() (records []*driver.Record, slots []slot) {
	s.waiting = 0
	size := 0
	records, slots = make([]*driver.Record, 0, len(s.jobs)), make([]slot, 0, len(s.jobs))
	for _, j := range s.jobs {
		if size >= batchBytes {
			break
		}
		if j.over || j.settled() {
			continue
		}
		j.sending = true
		s.waiting++
		records, slots = slices.Grow(records, len(j.Records)), slices.Grow(slots, len(j.Records))
		for i, r := range j.Records {
			if j.pending(i) {
				records, slots = append(records, r), append(slots, slot{j, i})
				size += r.Size()
			}
		}
	}
	return records, slots
}

func (s *sender) record(records []*driver.Record, slots []slot, err error) (allSettled bool) {
	each, partial := errors.AsType[driver.SendErrors](err)
	partial = partial && len(each) == len(records)
	var storedKeys map[string]bool
	if partial {
		storedKeys = map[string]bool{}
	}
	allSettled = true
	for n, at := range slices.Backward(slots) {
		j, outcome, key := at.job, err, records[n].Key
		if partial {
			outcome = each[n]
			storedKeys[key] = storedKeys[key] || outcome == nil && key != ""
		}
		j.sending = false
		switch {
		case j.over:
		case err == nil && j.Results == nil:
			j.stored = true
		default:
			j.note(at.index, outcome)
			// Confirming it now would put it behind a message that was published after it.
			if r := j.result(at.index); !r.settled && storedKeys[key] {
				r.Err, r.settled = retry.Because(errOvertaken, r.Err), true
			}
			allSettled = allSettled && !j.pending(at.index)
		}
	}
	return allSettled
}
