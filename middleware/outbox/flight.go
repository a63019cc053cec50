package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/core"
)

// A flight publishes the fetched rows of one destination. What it neither gets
// confirmed nor refused stays in the table as it was.
type flight struct {
	bus         core.Publisher
	lease       *leadership
	destination string
	rows        []*row

	confirmed []*row
	refused   []refusal
	// failure is a passing one, which ended the flight.
	failure error
}

type refusal struct {
	*row
	cause error
}

func (f *flight) run(ctx context.Context) {
	start := time.Now()
	for i, wave := range waves(f.rows) {
		if i > 0 && (f.failure != nil || !f.lease.held() || time.Since(start) > patience/2) {
			return
		}
		f.publish(ctx, f.withoutRefusedKeys(wave))
	}
}

// waves splits rows so that no two of a key travel together. Otherwise the broker
// could store the later one and refuse the earlier.
func waves(rows []*row) (waves [][]*row) {
	counts := make(map[string]int, len(rows))
	for _, r := range rows {
		n := counts[r.message.Key]
		if r.message.Key != "" {
			counts[r.message.Key]++
		}
		if n == len(waves) {
			waves = append(waves, nil)
		}
		waves[n] = append(waves[n], r)
	}
	return waves
}

func (f *flight) withoutRefusedKeys(wave []*row) []*row {
	keys := make(map[string]bool, len(f.refused))
	for _, r := range f.refused {
		keys[r.message.Key] = true
	}
	return slices.DeleteFunc(wave, func(r *row) bool { return keys[r.message.Key] })
}

func (f *flight) publish(ctx context.Context, rows []*row) {
	if len(rows) == 0 {
		return
	}
	err := f.send(ctx, rows)
	if err == nil {
		f.confirmed = append(f.confirmed, rows...)
		return
	}
	outcomes, reachedBroker := errors.AsType[*core.PublishError](err)
	var suspects []*row
	for i, r := range rows {
		cause := err
		if reachedBroker && len(outcomes.Results) == len(rows) {
			cause = outcomes.Results[i].Err
		}
		switch {
		case cause == nil:
			f.confirmed = append(f.confirmed, r)
		case ctx.Err() != nil || errors.Is(cause, core.ErrClosed) || reachedBroker && !final(cause):
			f.failure = cause
		case len(rows) == 1:
			f.refused = append(f.refused, refusal{r, cause})
		default:
			suspects = append(suspects, r)
		}
	}
	// One bad message may have spoilt the call for the others: halve it to find which.
	for half := range slices.Chunk(suspects, max((len(suspects)+1)/2, 1)) {
		if f.failure == nil {
			f.publish(ctx, half)
		}
	}
}

func (f *flight) send(ctx context.Context, rows []*row) error {
	to, err := core.ParseDestination(f.destination)
	if err != nil {
		return err
	}
	msgs := make([]*core.Message, len(rows))
	for i, r := range rows {
		if r.damage != nil {
			return r.damage
		}
		msgs[i] = &r.message
	}
	return f.bus.Publish(ctx, to, msgs...)
}

func final(err error) bool {
	return errors.Is(err, core.ErrRefused) || errors.Is(err, core.ErrNotFound) ||
		errors.Is(err, core.ErrInvalid) || errors.Is(err, core.ErrTooLarge)
}
