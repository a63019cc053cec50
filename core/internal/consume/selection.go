package consume

import (
	"context"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/filter"
	"github.com/ferry/ferry/core/internal/retry"
	"github.com/ferry/ferry/core/internal/topology"
)

func (l *lane) setFilter(f *topology.Filter) error {
	if f == nil {
		return nil
	}
	compiled, err := filter.Compile(f.Subjects, f.Where)
	// A filter that does not compile passes everything, which loses nothing.
	l.filter.Store(compiled)
	return err
}

// adoptFilter follows the group's stored filter, which a newer member may replace.
func (l *lane) adoptFilter(r topology.Record) {
	if err := l.setFilter(r.Filter); err != nil {
		l.consumer.log.Error("ferry: cannot read the group's filter; passing every message", "error", err)
	}
}

// sift moves the deliveries that pass the filter to the front, in order, and
// returns their number. It fails only if ctx ends.
func (l *lane) sift(ctx context.Context, batch []driver.Delivery) (int, error) {
	f := l.filter.Load()
	if f == nil {
		return len(batch), nil
	}
	passed := 0
	for passed < len(batch) && f.Match(batch[passed].Record) {
		passed++
	}
	if passed < len(batch) && l.source.Group != "" {
		// Passing a message over is final, so make sure that the filter was
		// not replaced before the message was published.
		if err := l.confirmFilter(ctx); err != nil {
			return 0, err
		}
		f = l.filter.Load()
	}
	for i := passed; i < len(batch); i++ {
		if f.Match(batch[i].Record) {
			batch[passed], batch[i] = batch[i], batch[passed]
			passed++
		}
	}
	return passed, nil
}

func (l *lane) confirmFilter(ctx context.Context) error {
	for failures := 1; l.consumer.env.Topology.Refresh(ctx) != nil; failures++ {
		if !retry.Sleep(ctx, failures) {
			return ctx.Err()
		}
	}
	return nil
}
