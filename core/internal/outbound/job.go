package outbound

import (
	"errors"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/retry"
)

// Result is the fate of one record.
type Result struct {
	// Err is nil if the record was stored.
	Err error
	// Uncertain says that it may have been stored in spite of Err.
	Uncertain bool

	settled bool
}

// A Job is one call's records for one destination.
type Job struct {
	To      driver.Destination
	Records []*driver.Record
	// Background jobs have no caller waiting, so Flush and Close see them through.
	Background bool
	// Then, if not nil, is called under the pool's lock when the job is over.
	// It must not block or use the pool.
	Then func(*Job)
	// Results has an entry for each record once the job is over. It may be nil
	// if every record was stored.
	Results []Result

	sender   *sender
	deadline time.Time
	sending  bool
	// stored is set in place of Results when the first attempt stores everything.
	stored bool
	over   bool
	done   chan struct{}
}

// Err returns the first failure of a job that is over.
func (j *Job) Err() error {
	for _, r := range j.Results {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}

func (j *Job) pending(i int) bool {
	return !j.stored && (j.Results == nil || !j.Results[i].settled)
}

func (j *Job) result(i int) *Result {
	if j.Results == nil {
		j.Results = make([]Result, len(j.Records))
	}
	return &j.Results[i]
}

// note takes in the outcome of one attempt to send record i.
func (j *Job) note(i int, err error) {
	r := j.result(i)
	r.Err, r.settled = err, err == nil || retry.Final(err)
	r.Uncertain = err != nil && (r.Uncertain || !r.settled && !errors.Is(err, driver.ErrNotSent))
}

func (j *Job) settled() bool {
	for i := range j.Records {
		if j.pending(i) {
			return false
		}
	}
	return true
}

// giveUp settles what is still pending.
func (j *Job) giveUp(reason, lastFailure error) {
	for i := range j.Records {
		if j.pending(i) {
			r := j.result(i)
			if r.Err == nil {
				r.Err = lastFailure
			}
			*r = Result{Err: retry.Because(reason, r.Err), Uncertain: r.Uncertain || j.sending, settled: true}
		}
	}
}

func (j *Job) end() {
	j.over = true
	if j.Background && j.sender != nil {
		j.sender.background--
	}
	if j.Then != nil {
		j.Then(j)
	}
	close(j.done)
}
