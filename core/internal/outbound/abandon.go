package outbound

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// abandon ends a job whose caller left or whose time is up, and stops a send
// that nobody waits for any more. The pool's lock must be held.
func (s *sender) abandon(j *Job, reason error) {
	j.giveUp(reason, s.lastFailure)
	j.end()
	if j.sending {
		if s.waiting--; s.waiting == 0 {
			s.cancel()
		}
	}
	// Taking each one out at once would be quadratic.
	if s.dropped++; s.dropped > len(s.jobs)/2 {
		s.jobs, s.dropped = slices.DeleteFunc(s.jobs, func(j *Job) bool { return j.over }), 0
	}
}

// expireIn sets the timer for the oldest job. The pool's lock must be held.
//
// Attempts do not share that job's deadline: under steady publishing some job is
// always about to time out, and none would last long enough to succeed.
func (s *sender) expireIn(d time.Duration) {
	if s.timing = true; s.expiry == nil {
		s.expiry = time.AfterFunc(d, s.expire)
	} else {
		s.expiry.Reset(d)
	}
}

func (s *sender) expire() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	reason := fmt.Errorf("not confirmed within publish_timeout (%v): %w", p.timeout, context.DeadlineExceeded)
	for len(s.jobs) > 0 {
		j := s.jobs[0]
		if !j.over && now.Before(j.deadline) {
			s.expireIn(j.deadline.Sub(now))
			return
		}
		if s.jobs[0], s.jobs = nil, s.jobs[1:]; !j.over {
			s.abandon(j, reason)
		}
	}
	s.timing = false
}
