package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

const (
	// ackDelay is how long acks gather before they are saved.
	ackDelay = 50 * time.Millisecond
	// reclaimDelay is how long consumed records gather before they are removed.
	reclaimDelay = time.Second
	// commitBytes is the size at which a commit stops taking in more sends.
	commitBytes = 4 << 20
	maxRequests = 256
)

// disk runs the one goroutine that writes to a store. The first error of the
// store stops the broker: what is in memory may then be ahead of the disk.
type disk struct {
	broker   *Broker
	store    store.Store
	requests chan *request
	// running ends with the reason why the broker has stopped.
	running context.Context
	stop    context.CancelCauseFunc
	closing chan struct{}
	closed  chan struct{}
	// close may be called more than once.
	close func() error

	acksDue *time.Timer
	mu      sync.Mutex
	dirty   []*group

	// The rest belongs to the writing goroutine.
	reclaimDue  *time.Timer
	reclaimable map[*destination]struct{}
	scratch     []store.Entry
}

// request is either a change to run, or records to send.
type request struct {
	change func() error

	to      *destination
	records []*driver.Record
	bytes   int
	urgent  bool

	done chan error
}

func (k *disk) err() error {
	if k.running.Err() == nil {
		return nil
	}
	cause := context.Cause(k.running)
	if errors.Is(cause, errClosed) {
		// Its host may be restarting.
		return driver.NotSent(cause)
	}
	return driver.Refused(cause)
}

// fail stops the broker. Its result is not marked as refused, since a write that
// failed may be on the disk all the same.
func (k *disk) fail(err error) error {
	k.stop(fmt.Errorf("the built-in broker has stopped, until all its buses are closed and it is opened again: %w", err))
	return context.Cause(k.running)
}

func (k *disk) send(ctx context.Context, to *destination, records []*driver.Record, urgent bool) error {
	r := &request{to: to, records: slices.Clone(records), urgent: urgent}
	for _, record := range records {
		r.bytes += record.Size()
	}
	return k.submit(ctx, r)
}

func (k *disk) submit(ctx context.Context, r *request) error {
	if err := k.err(); err != nil {
		return err
	}
	r.done = make(chan error, 1)
	select {
	case k.requests <- r:
	case <-ctx.Done():
		return driver.NotSent(ctx.Err())
	case <-k.running.Done():
		return k.err()
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-k.running.Done():
		return context.Cause(k.running)
	}
}

func (k *disk) write(stage func(store.Batch)) error {
	if err := k.err(); err != nil {
		return err
	}
	if err := k.store.Write(stage); err != nil {
		return k.fail(err)
	}
	return nil
}

func (k *disk) read(l *lane, offset uint64, want int) (store.Run, error) {
	l.destination.mu.Lock()
	shared := len(l.cursors) > 1
	l.destination.mu.Unlock()
	run, err := k.store.Read(l.id, offset, want, shared)
	if err != nil {
		return run, k.fail(err)
	}
	return run, nil
}

func (l *lane) errLacks(offset uint64) error {
	return fmt.Errorf("%w: %q lacks message %d of lane %d", store.ErrDamaged, l.destination.name, offset, l.id.Index)
}

// run is the writing goroutine. The errors that it drops have stopped the
// broker, which reports them to all.
func (k *disk) run() {
	defer close(k.closed)
	// Retention passes with time alone.
	expiry := time.NewTicker(min(max(k.broker.options.Retention/4, reclaimDelay), time.Minute))
	defer expiry.Stop()
	for k.running.Err() == nil {
		select {
		case r := <-k.requests:
			k.serve(r)
		case <-k.acksDue.C:
			_ = k.saveAcks()
		case <-k.reclaimDue.C:
			_ = k.reclaimAll()
		case <-expiry.C:
			k.reclaimSoon(k.broker.destinations()...)
		case <-k.closing:
			_ = cmp.Or(k.saveAcks(), k.reclaimAll())
			k.stop(errClosed)
		case <-k.running.Done():
		}
	}
}

func (k *disk) shutDown() error {
	close(k.closing)
	<-k.closed
	k.acksDue.Stop()
	k.reclaimDue.Stop()
	err := k.store.Close()
	if cause := context.Cause(k.running); !errors.Is(cause, errClosed) {
		return cause
	}
	return err
}

// serve runs a request, and lets the sends that wait behind it share its commit.
func (k *disk) serve(r *request) {
	var sends []*request
	for bytes := 0; r != nil && r.change == nil; {
		sends = append(sends, r)
		bytes += r.bytes
		if r = nil; bytes < commitBytes && len(k.requests) > 0 {
			r = <-k.requests
		}
	}
	k.commit(sends)
	if r == nil {
		return
	}
	if err := k.err(); err != nil {
		r.done <- err
		return
	}
	r.done <- r.change()
}

func (k *disk) commit(sends []*request) {
	if len(sends) == 0 {
		return
	}
	full := k.store.Room()
	sends = slices.DeleteFunc(sends, func(r *request) bool {
		switch {
		case r.to.deleted:
			r.done <- errUndeclared(r.to.name)
		case full != nil && !r.urgent:
			r.done <- driver.Refused(full)
		default:
			return false
		}
		return true
	})
	if len(sends) == 0 {
		return
	}
	touched := map[*destination]store.Destination{}
	err := k.write(func(batch store.Batch) {
		now := time.Now()
		for _, r := range sends {
			d := r.to
			d.mu.Lock()
			d.admit(r.records, now, func(at store.Timer, r *driver.Record) { batch.PutDelayed(d.id, at, r) })
			touched[d] = d.snapshot()
			d.mu.Unlock()
		}
		for d, saved := range touched {
			k.appendStaged(batch, d, saved)
		}
	})
	if err == nil {
		for d := range touched {
			d.mu.Lock()
			d.reveal()
			d.mu.Unlock()
		}
	}
	for _, r := range sends {
		r.done <- err
	}
}

// appendStaged needs no lock, since only the writing goroutine changes what it reads.
func (k *disk) appendStaged(batch store.Batch, d *destination, saved store.Destination) {
	for _, l := range d.staged {
		k.scratch = l.entries.appendTo(k.scratch[:0])
		batch.Append(l.id, l.base, k.scratch)
		clear(k.scratch)
	}
	batch.PutDestination(saved)
	if d.kind == driver.Topic {
		k.reclaimSoon(d)
	}
}
