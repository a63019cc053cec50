package core

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/outbound"
)

// Outcome is what became of a published message.
type Outcome uint8

const (
	// Stored means that the broker confirmed it.
	Stored Outcome = iota + 1
	// Refused means that it was not stored, and will not be.
	Refused
	// Unknown means that it may have been stored. Publish it again with the
	// same ID, so that dedup can tell.
	Unknown
)

func (o Outcome) String() string {
	switch o {
	case Stored:
		return "stored"
	case Refused:
		return "refused"
	}
	return "unknown"
}

// PublishResult is the outcome of one message.
type PublishResult struct {
	ID      string
	Outcome Outcome
	// Err is nil if the message was stored.
	Err error
}

// PublishError is the failure of a publish. [errors.Is] sees its causes.
type PublishError struct {
	// Results has an entry for each message of the call, in order.
	Results []PublishResult
}

func (e *PublishError) Error() string {
	counts := map[Outcome]int{}
	first := ""
	for _, r := range e.Results {
		if counts[r.Outcome]++; r.Err != nil && first == "" {
			first = fmt.Sprintf("; message %q: %v", r.ID, r.Err)
		}
	}
	return fmt.Sprintf("ferry: publish: %d stored, %d refused, %d unknown%s", counts[Stored], counts[Refused], counts[Unknown], first)
}

// Unwrap returns the causes.
func (e *PublishError) Unwrap() []error {
	var causes []error
	for _, r := range e.Results {
		if r.Err != nil {
			causes = append(causes, r.Err)
		}
	}
	return causes
}

// err returns the outcome of a publication whose jobs are over.
func (p publication) err() error {
	if !slices.ContainsFunc(p.jobs, func(j *outbound.Job) bool { return j.Err() != nil }) {
		return nil
	}
	results := make(map[*driver.Record]outbound.Result, len(p.records))
	for _, j := range p.jobs {
		for i, result := range j.Results {
			results[j.Records[i]] = result
		}
	}
	return p.failure(func(r *driver.Record) outbound.Result { return results[r] })
}

// refuse returns the outcome of a publication of which nothing was sent.
func (p publication) refuse(err error) error {
	return p.failure(func(*driver.Record) outbound.Result { return outbound.Result{Err: err} })
}

func (p publication) failure(resultOf func(*driver.Record) outbound.Result) error {
	e := &PublishError{Results: make([]PublishResult, len(p.records))}
	for i, r := range p.records {
		result, outcome := resultOf(r), Refused
		if result.Err == nil {
			outcome = Stored
		} else if result.Uncertain {
			outcome = Unknown
		}
		e.Results[i] = PublishResult{ID: r.ID, Outcome: outcome, Err: result.Err}
	}
	return e
}
