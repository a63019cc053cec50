package kafka

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// feedBytes is what one Fetch hands out, and the size at which a feed is full.
const feedBytes = 1 << 20

// backlog is batches that wait to be decoded. They stay as they came until the
// engine has room, since bytes cost the garbage collector nothing.
type backlog struct {
	batches []byte
	// next is the offset that follows them.
	next int64
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

// feed is the buffer of one claimed partition, between a pump and the engine.
type feed struct {
	*reader
	partition int32
	arrived   chan struct{}
	// next is the offset to fetch. Only the feed's pump uses it.
	next int64
	// Only Fetch uses these. broken is why the decoder cannot go on.
	decoder decoder
	broken  error

	mu      sync.Mutex
	tracker *logkit.Tracker
	// The pump adds to waiting, and the decoder reads current. Either may be nil.
	waiting, current *backlog
	// bytes is what the two have left.
	bytes int
	// filled is when the buffer last grew.
	filled time.Time
	closed bool
	// room wakes the pump.
	room chan<- struct{}
}

func (r *reader) newFeed(partition int32, at logkit.Checkpoint) *feed {
	return &feed{
		reader: r, partition: partition, arrived: make(chan struct{}, 1), next: at.Offset, tracker: logkit.NewTracker(at),
		decoder: decoder{topic: r.topic, partition: partition, inbox: r.inbox},
	}
}

func (f *feed) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	for ctx.Err() == nil && len(into) > 0 {
		if f.broken != nil {
			// Meanwhile the records before it are handled and committed.
			if sleep(ctx, patience) == nil {
				f.fail(f.broken)
			}
			return 0, cmp.Or(ctx.Err(), f.broken)
		}
		if f.decoder.left() == 0 && !f.turn() {
			select {
			case <-f.arrived:
			case <-ctx.Done():
			}
			continue
		}
		var n int
		n, f.broken = f.decoder.decode(into)
		if n = f.deliver(into[:n]); n > 0 {
			return n, nil
		}
	}
	return 0, ctx.Err()
}

// turn gives the decoder what is waiting, if anything is.
func (f *feed) turn() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting == nil {
		return false
	}
	f.current, f.waiting = f.waiting, nil
	f.decoder.batches = f.current.batches
	return true
}

// deliver moves to the front, and counts, the deliveries that are new and that no
// earlier owner has acked.
func (f *feed) deliver(decoded []driver.Delivery) (fresh int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range decoded {
		if f.tracker.Deliver(int64(d.Receipt)) {
			decoded[fresh] = d
			fresh++
		}
	}
	wasFull := f.full()
	if f.bytes = f.decoder.left(); f.waiting != nil {
		f.bytes += len(f.waiting.batches)
	}
	if wasFull && !f.full() {
		signal(f.room)
	}
	if f.decoder.left() == 0 && f.broken == nil {
		f.tracker.SkipTo(f.current.next)
		backlogs.Put(f.current)
		f.current = nil
		f.decoder.rest()
		if fresh == 0 {
			f.pacer.Note() // The commit point may have moved with no ack to come.
		}
	}
	return fresh
}

// full goes by bytes alone. A window of small records would be handled long
// before the next fetch came, so the two would take turns.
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

// push buffers what a fetch gave.
func (f *feed) push(block *fetched) error {
	if len(block.RecordBatches) == 0 && block.ErrorCode == 0 {
		return nil
	}
	more := backlogs.Get().(*backlog)
	var err error
	if more.batches, more.next, err = sift(more.batches[:0], f.topic, block, f.next); err == nil {
		f.add(more)
	}
	return err
}

func (f *feed) skipTo(offset int64) { f.add(&backlog{next: offset}) }

func (f *feed) add(more *backlog) {
	f.next = more.next
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bytes, f.filled = f.bytes+len(more.batches), time.Now()
	if f.waiting == nil {
		f.waiting = more
	} else {
		f.waiting.batches, f.waiting.next = append(f.waiting.batches, more.batches...), more.next
		backlogs.Put(more)
	}
	signal(f.arrived)
}

// rewind starts again at an earlier offset, unless acks are still to come.
func (f *feed) rewind(to int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tracker.Unacked() > 0 || f.waiting != nil || f.current != nil {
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
