package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/outbound"
)

// Publisher publishes messages. [*Bus] is one.
type Publisher interface {
	Publish(ctx context.Context, to Destination, msgs ...*Message) error
}

var errNoPriorities = fmt.Errorf("%w: High needs a queue that was declared WithPriorities", ErrInvalid)

// Publish returns nil once the broker has confirmed every message at its durable
// setting. It neither changes nor keeps them. If one is invalid, none is sent.
//
// It resends through faults until ctx ends or the URL's publish_timeout (one
// minute) has passed. A failure after validation is a [*PublishError].
func (b *Bus) Publish(ctx context.Context, to Destination, msgs ...*Message) error {
	dest, err := b.admit(to)
	if err != nil {
		return err
	}
	if b.middleware != nil {
		if ctx.Value(receiptKey{b}) != nil {
			// The middleware of an async call makes this one, which is not part of it.
			ctx = context.WithValue(ctx, receiptKey{b}, nil)
		}
		return b.middleware.withCopies(ctx, resourceOf(dest).(Destination), msgs)
	}
	return b.publish(ctx, dest.Destination, msgs)
}

func (b *Bus) admit(to Destination) (driver.Source, error) {
	if b.closed.Load() {
		return driver.Source{}, ErrClosed
	}
	return resolve(to)
}

// scratch holds the slices of records that the fast path needs only briefly.
var scratch = sync.Pool{New: func() any { return new([]*driver.Record) }}

func (b *Bus) publish(ctx context.Context, to driver.Destination, msgs []*Message) error {
	buffer := scratch.Get().(*[]*driver.Record)
	defer func() {
		clear(*buffer)
		scratch.Put(buffer)
	}()
	*buffer = slices.Grow((*buffer)[:0], len(msgs))[:len(msgs)]
	direct, err := b.freezeAll(ctx, to, msgs, *buffer)
	if err != nil || len(msgs) == 0 || direct && ctx.Err() == nil && b.env.Outbound.TrySend(to, *buffer) {
		return err
	}

	p, err := b.route(ctx, to, slices.Clone(*buffer), direct)
	if err != nil {
		return err
	}
	for _, job := range p.jobs[1:] {
		b.env.Outbound.Submit(job)
	}
	b.env.Outbound.Send(ctx, p.jobs[0])
	for _, job := range p.jobs[1:] {
		b.env.Outbound.Wait(ctx, job)
	}
	return p.err()
}

// freezeAll fills records, and reports whether all go straight to the destination.
func (b *Bus) freezeAll(ctx context.Context, to driver.Destination, msgs []*Message, records []*driver.Record) (direct bool, err error) {
	now, correlationID := time.Now(), CorrelationIDFrom(ctx)
	direct = true
	for i, m := range msgs {
		r, err := b.freeze(to, m, now, correlationID)
		if err != nil {
			return false, whichMessage(i, len(msgs), err)
		}
		records[i], direct = r, direct && !r.High && r.Due == 0
	}
	return direct, nil
}

// A publication is the records of one call, as a job for each place they go to.
type publication struct {
	records []*driver.Record
	jobs    []*outbound.Job
}

func (b *Bus) route(ctx context.Context, to driver.Destination, records []*driver.Record, direct bool) (publication, error) {
	p := publication{records: records}
	if err := ctx.Err(); err != nil {
		return p, p.refuse(err)
	}
	if direct {
		p.jobs = []*outbound.Job{{To: to, Records: records}}
		return p, nil
	}
	high := names.High.Of(driver.Source{Destination: to})
	for _, r := range records {
		place := to
		if r.High {
			if err := b.requirePriorities(ctx, high); err != nil {
				return p, p.refuse(err)
			}
			place = high.Destination
		}
		if r.Due != 0 {
			place = b.env.Outbound.Schedule(place, r, r.Due)
		}
		i := slices.IndexFunc(p.jobs, func(j *outbound.Job) bool { return j.To == place })
		if i < 0 {
			i, p.jobs = len(p.jobs), append(p.jobs, &outbound.Job{To: place})
		}
		p.jobs[i].Records = append(p.jobs[i].Records, r)
	}
	return p, nil
}

func (b *Bus) requirePriorities(ctx context.Context, high driver.Source) error {
	if _, ok := b.env.Topology.Lookup(high); ok {
		return nil
	}
	if err := b.persist(ctx, b.env.Topology.Refresh); err != nil {
		return err
	}
	if _, ok := b.env.Topology.Lookup(high); !ok {
		return errNoPriorities
	}
	return nil
}
