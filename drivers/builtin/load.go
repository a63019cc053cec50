package builtin

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// Load returns the broker that a store holds. If it succeeds, the broker owns
// the store. Programs open a file:// URL instead.
func Load(s store.Store, options Options) (*Broker, error) {
	state, err := s.Load()
	if err != nil {
		return nil, err
	}
	b := New(options)
	k := &disk{
		broker: b, store: s, requests: make(chan *request, maxRequests),
		closing: make(chan struct{}), closed: make(chan struct{}), reclaimable: map[*destination]struct{}{},
	}
	b.disk = k
	if err := b.restore(state); err != nil {
		return nil, err
	}
	k.running, k.stop = context.WithCancelCause(context.Background())
	k.close = sync.OnceValue(k.shutDown)
	k.acksDue, k.reclaimDue = time.NewTimer(ackDelay), time.NewTimer(reclaimDelay)
	k.reclaimSoon(b.destinations()...)
	go k.run()
	b.setAsleep(false)
	return b, nil
}

func (b *Broker) restore(state store.State) error {
	byID := map[uint64]*destination{}
	for _, saved := range state.Destinations {
		d := newDestination(b, saved)
		d.namespace.add(d)
		byID[d.id] = d
	}
	for _, saved := range state.Groups {
		d := byID[saved.Destination]
		if d == nil || !d.fits(saved.Cursors) {
			return fmt.Errorf("%w: the group %q does not fit its destination", store.ErrDamaged, saved.Name)
		}
		d.addGroup(saved.Name, saved.Cursors)
	}
	for _, d := range byID {
		if d.kind == driver.Queue && d.groups[""] == nil {
			return fmt.Errorf("%w: the queue %q has no cursors", store.ErrDamaged, d.name)
		}
	}
	for _, entry := range state.Catalog {
		b.namespace(entry.Namespace).catalog.add(entry.Data)
	}
	return nil
}

func (d *destination) fits(cursors []store.Cursor) bool {
	if len(cursors) != len(d.lanes) {
		return false
	}
	for i, l := range d.lanes {
		if cursors[i].Next < l.First || cursors[i].Next > l.End {
			return false
		}
	}
	return true
}
