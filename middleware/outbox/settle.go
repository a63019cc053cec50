package outbox

import (
	"context"
	"time"
)

// settle writes the outcome of the landed flights to the table. Nothing is
// fetched until it has succeeded, so a database failure repeats no message.
func (r *relay) settle(ctx context.Context) error {
	r.collect()
	var confirmed []int64
	var unblocked bool
	for _, f := range r.landed {
		if err := r.park(ctx, f); err != nil {
			return err
		}
		for _, row := range f.confirmed {
			confirmed, unblocked = append(confirmed, row.seq), unblocked || row.retried
		}
	}
	if len(confirmed) > 0 {
		if err := r.table.delete(ctx, confirmed); err != nil {
			return err
		}
		r.progressed = time.Now()
	}
	if unblocked {
		if err := r.table.release(ctx); err != nil {
			return err
		}
	}
	r.landed = nil
	return nil
}

// collect takes in the slow flights that have ended meanwhile.
func (r *relay) collect() {
	for {
		select {
		case f := <-r.landings:
			r.land(f)
		default:
			return
		}
	}
}

func (r *relay) park(ctx context.Context, f *flight) error {
	if len(f.refused) == 0 {
		return nil
	}
	byReason := map[string][]int64{}
	for _, refused := range f.refused {
		reason := refused.cause.Error()
		byReason[reason] = append(byReason[reason], refused.seq)
	}
	for reason, seqs := range byReason {
		if err := r.table.refuse(ctx, seqs, reason); err != nil {
			return err
		}
	}
	first := f.refused[0]
	r.bus.Logger().Error("outbox: refused messages are parked, and later ones of their keys wait",
		"to", f.destination, "count", len(f.refused), "id", first.message.ID, "error", first.cause)
	f.refused, r.progressed = nil, time.Now()
	return nil
}
