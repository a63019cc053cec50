// Package builtin is Ferry's own broker. Programs reach it by importing
// [github.com/ferry/ferry/drivers/builtin/mem] or
// [github.com/ferry/ferry/drivers/builtin/file]; this package is for
// those that host it.
//
// A destination is a set of lanes, which are logs: one for each shard and one
// for the records that have none. A group is a cursor in each lane, and a queue
// is a destination with one group. In memory, a lane holds its own records. On
// disk, it holds them only on their way through a commit.
package builtin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

var errClosed = errors.New("the built-in broker is closed")

// Broker holds any number of namespaces.
type Broker struct {
	options Options
	// disk is nil in memory.
	disk *disk
	// asleep keeps timers from being set.
	asleep atomic.Bool
	// changing is held by [Broker.exclusive] in memory.
	changing sync.Mutex

	mu         sync.Mutex
	namespaces map[string]*namespace
}

// New returns a broker that keeps everything in memory. It runs no goroutine
// but for its members' claims.
func New(options Options) *Broker {
	return &Broker{options: options, namespaces: map[string]*namespace{}}
}

// Driver returns a driver for cfg.Namespace. Closing it leaves the broker open.
//
// Attached names belong to the namespace "", so a host that confines a client
// to its namespace must refuse them.
func (b *Broker) Driver(cfg *driver.Config) driver.Driver {
	return b.connect(cfg, func(context.Context) error { return nil })
}

// Own is like [Broker.Driver], but closing the driver closes the broker.
func (b *Broker) Own(cfg *driver.Config) driver.Driver {
	return b.connect(cfg, func(context.Context) error { return b.Close() })
}

// Close stops the timers, and saves and closes the store if there is one. Every
// call to the broker's drivers must have returned.
func (b *Broker) Close() error {
	b.setAsleep(true)
	if b.disk == nil {
		return nil
	}
	return b.disk.close()
}

func (b *Broker) setAsleep(asleep bool) {
	b.asleep.Store(asleep)
	for _, d := range b.destinations() {
		d.mu.Lock()
		d.setAlarm()
		d.mu.Unlock()
	}
}

// err reports why the broker has stopped for good, if it has.
func (b *Broker) err() error {
	if b.disk == nil {
		return nil
	}
	return b.disk.err()
}

// stopped closes when err begins to report.
func (b *Broker) stopped() <-chan struct{} {
	if b.disk == nil {
		return nil
	}
	return b.disk.running.Done()
}

// exclusive runs a change while no other runs, nor any write to the disk.
// If ctx ends first, the change may still run.
func (b *Broker) exclusive(ctx context.Context, change func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if b.disk != nil {
		return b.disk.submit(ctx, &request{change: change})
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	return change()
}

// persist writes to the disk, if there is one, from within [Broker.exclusive].
func (b *Broker) persist(stage func(store.Batch)) error {
	if b.disk == nil {
		return nil
	}
	return b.disk.write(stage)
}

func (b *Broker) namespace(name string) *namespace {
	b.mu.Lock()
	defer b.mu.Unlock()
	ns := b.namespaces[name]
	if ns == nil {
		ns = &namespace{name: name, destinations: map[address]*destination{}, inboxes: map[string]*listener{}}
		b.namespaces[name] = ns
	}
	return ns
}

func (b *Broker) destinations() []*destination {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []*destination
	for _, ns := range b.namespaces {
		ns.mu.RLock()
		all = slices.AppendSeq(all, maps.Values(ns.destinations))
		ns.mu.RUnlock()
	}
	return all
}

// address tells the destinations of a namespace apart.
type address struct {
	kind driver.Kind
	name string
}

type namespace struct {
	name    string
	catalog catalog

	mu           sync.RWMutex
	destinations map[address]*destination
	inboxes      map[string]*listener
}

func (ns *namespace) add(d *destination) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.destinations[d.address] = d
}

func (ns *namespace) remove(d *destination) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	delete(ns.destinations, d.address)
}

// event wakes all who wait for something that a lock guards. It has a channel
// only while someone waits, so none outlives the synctest bubble that made it.
type event struct {
	fired   chan struct{}
	waiting int
}

// wait releases mu until the event fires, ctx ends or stop closes.
func (e *event) wait(ctx context.Context, mu *sync.Mutex, stop <-chan struct{}) {
	if e.fired == nil {
		e.fired = make(chan struct{})
	}
	fired := e.fired
	e.waiting++
	mu.Unlock()
	select {
	case <-fired:
	case <-ctx.Done():
	case <-stop:
	}
	mu.Lock()
	if e.waiting--; e.waiting == 0 {
		e.fired = nil
	}
}

func (e *event) fire() {
	if e.fired != nil {
		close(e.fired)
		e.fired = nil
	}
}
