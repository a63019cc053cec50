package tiny

import (
	"context"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// namespaces is the broker: every bus of the process reaches the same one.
var namespaces sync.Map

type namespace struct {
	sync.Mutex
	changed sync.Cond
	catalog [][]byte
	// queues has those of each destination by group. A queue or an inbox has
	// one, with no group name. Each live subscriber has a group of its own.
	queues map[driver.Destination]map[string]*queue
}

type queue struct {
	entries []*entry
	members int
	// readers has the one consumer of each shard that has any.
	readers map[int]*consumer
}

// An entry stays in its place until it is acked, so that it returns in order.
type entry struct {
	record  *driver.Record
	holder  *consumer
	receipt uint64
}

// lock returns a namespace, locked.
func lock(name string) *namespace {
	fresh := &namespace{queues: map[driver.Destination]map[string]*queue{}}
	fresh.changed.L = fresh
	found, _ := namespaces.LoadOrStore(name, fresh)
	ns := found.(*namespace)
	ns.Lock()
	return ns
}

// wait gives up the lock until done is true or ctx ends.
func (ns *namespace) wait(ctx context.Context, done func() bool) error {
	defer context.AfterFunc(ctx, func() {
		ns.Lock()
		defer ns.Unlock()
		ns.changed.Broadcast()
	})()
	for ctx.Err() == nil && !done() {
		ns.changed.Wait()
	}
	return ctx.Err()
}

// declare makes a destination exist, and returns its queues.
func (ns *namespace) declare(to driver.Destination) map[string]*queue {
	if ns.queues[to] == nil {
		ns.queues[to] = map[string]*queue{}
	}
	return ns.queues[to]
}

// queue returns the queue of a source, which it creates if need be.
func (ns *namespace) queue(src driver.Source) *queue {
	groups := ns.declare(src.Destination)
	if groups[src.Group] == nil {
		groups[src.Group] = &queue{readers: map[int]*consumer{}}
	}
	return groups[src.Group]
}

// store copies records to each queue of a destination.
func (ns *namespace) store(to driver.Destination, records ...*driver.Record) {
	for _, q := range ns.queues[to] {
		for _, r := range records {
			q.entries = append(q.entries, &entry{record: r})
		}
	}
	ns.changed.Broadcast()
}
