package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// feedBytes is what one Fetch hands out, and the size at which a feed is full.
const feedBytes = 1 << 20

// feed is the buffer of one claimed partition, between a pump and the engine.
type feed struct {
	*reader
	partition int32
	arrived   chan struct{}
	// next is the offset to fetch. Only the feed's pump uses it.
	next int64

	mu      sync.Mutex
	tracker *logkit.Tracker
	buffer  []driver.Delivery
	bytes   int
	// filled is when the buffer last grew.
	filled time.Time
	closed bool
	// room wakes the pump.
	room chan<- struct{}
}

func (r *reader) newFeed(partition int32, at logkit.Checkpoint) *feed {
	return &feed{reader: r, partition: partition, arrived: make(chan struct{}, 1), next: at.Offset, tracker: logkit.NewTracker(at)}
}

func (f *feed) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	for {
		if n := f.take(into); n > 0 {
			return n, nil
		}
		select {
		case <-f.arrived:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (f *feed) take(into []driver.Delivery) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	wasFull := f.full()
	n, bytes := 0, 0
	for ; n < min(len(into), len(f.buffer)) && bytes < feedBytes; n++ {
		into[n], f.buffer[n] = f.buffer[n], driver.Delivery{}
		bytes += into[n].Record.Size()
	}
	f.buffer, f.bytes = f.buffer[n:], f.bytes-bytes
	if wasFull && !f.full() {
		signal(f.room)
	}
	return n
}

// full goes by bytes alone. A window of small records would be handled long
// before the next fetch was decoded, so the two would take turns.
func (f *feed) full() bool { return f.bytes >= feedBytes }

func (f *feed) Ack(receipt uint64) {
	if f.lost.Err() != nil {
		return
	}
	f.mu.Lock()
	f.tracker.Ack(int64(receipt))
	f.mu.Unlock()
	f.pacer.Note()
}

// push buffers a page, but for what an earlier owner has acked.
func (f *feed) push(p page) {
	if p.next == f.next {
		return
	}
	f.next = p.next
	f.mu.Lock()
	fresh := p.deliveries[:0]
	for _, d := range p.deliveries {
		if f.tracker.Deliver(int64(d.Receipt)) {
			fresh = append(fresh, d)
			f.bytes += d.Record.Size()
		}
	}
	f.tracker.SkipTo(p.next)
	if len(f.buffer) == 0 {
		f.buffer = fresh
	} else {
		f.buffer = append(f.buffer, fresh...)
	}
	f.filled = time.Now()
	f.mu.Unlock()
	if len(fresh) > 0 {
		signal(f.arrived)
	} else {
		f.pacer.Note() // The commit point may have moved with no ack to come.
	}
}

// rewind starts again at an earlier offset, unless acks are still to come.
func (f *feed) rewind(to int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tracker.Unacked() > 0 {
		return false
	}
	f.next, f.tracker = to, logkit.NewTracker(logkit.Checkpoint{Offset: to})
	f.pacer.Note()
	return true
}

// demand tells a pump whether to fetch, and how to hear when that changes.
func (f *feed) demand(room chan<- struct{}) (closed, full bool, filled time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.room = room
	return f.closed, f.full(), f.filled
}

func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	signal(f.room)
}

func (f *feed) checkpoint(limit int) logkit.Checkpoint {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tracker.Checkpoint(limit)
}
