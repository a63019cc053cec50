package rocketmq

import (
	"context"
	"fmt"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// feed is the records of one queue.
type feed struct {
	m      *membership
	reader reader
	// unread is the rest of the page at hand.
	unread []byte
	// fail loses the claim.
	fail func(error)

	// The rest is unused by live subscribers and inboxes.
	mu      sync.Mutex
	tracker *logkit.Tracker
	pacer   *logkit.Pacer
}

func (m *membership) newFeed(conn *remoting.Conn, pull remoting.Pull, fail func(error)) *feed {
	pull.Limit = max(min(pageLimit, m.req.Window), 1)
	if !m.req.Source.Attached {
		pull.WaitAs = readerGroup
	}
	f := &feed{m: m, reader: reader{conn: conn, pull: pull, window: m.req.Window}, fail: fail}
	if m.req.Source.Durable() {
		f.tracker = logkit.NewTracker(logkit.Checkpoint{Offset: pull.Offset})
		f.pacer = logkit.NewPacer(logkit.DefaultCommitCount, logkit.DefaultCommitInterval)
	}
	return f
}

func (f *feed) Fetch(ctx context.Context, into []driver.Delivery) (n int, err error) {
	for n == 0 && err == nil && len(into) > 0 {
		if len(f.unread) == 0 {
			err = f.turnPage(ctx)
		}
		if err == nil {
			n, err = f.decodePage(into)
		}
	}
	if err != nil && ctx.Err() == nil {
		f.m.d.noteFailure(f.reader.pull.Queue.Topic, err)
		f.fail(err)
	}
	return n, err
}

func (f *feed) turnPage(ctx context.Context) error {
	pull := f.reader.pull
	page, err := f.reader.next(ctx)
	if err != nil {
		return err
	}
	f.unread = page.Messages
	q := pull.Queue
	switch {
	case pull.Offset < page.First, page.Next > pull.Offset && len(page.Messages) == 0 && pull.Tag == "":
		f.m.engine.Gap(fmt.Errorf("rocketmq: offsets %d to %d of %s were deleted or skipped unread", pull.Offset, page.Next-1, describe(q)))
	case pull.Offset > page.End:
		f.m.engine.Gap(fmt.Errorf("rocketmq: %s ends at offset %d, not %d: the broker has lost messages", describe(q), page.End, pull.Offset))
	}
	if page.Next < pull.Offset && f.tracker != nil {
		// Acks of the old offsets must not count for the new, so the claim ends.
		f.mu.Lock()
		defer f.mu.Unlock()
		f.tracker = logkit.NewTracker(logkit.Checkpoint{Offset: page.Next})
		return fmt.Errorf("rocketmq: the broker moved %s back to offset %d", describe(q), page.Next)
	}
	return nil
}

func (f *feed) decodePage(into []driver.Delivery) (n int, err error) {
	inbox := f.reader.pull.Tag
	read := f.reader.pull.Offset
	for size := 0; len(f.unread) > 0 && n < len(into) && size < fetchBytes; {
		var m remoting.Message
		if m, f.unread, err = remoting.CutMessage(f.unread); err != nil {
			return 0, err
		}
		in := decode(&m, f.m.d.cfg.MaxBody, inbox == "")
		if len(f.unread) > 0 {
			read = m.Offset + 1
		} else {
			read = f.reader.pull.Offset
		}
		if inbox != "" && in.tag != inbox || in.void(f.m.voidBefore) {
			continue
		}
		into[n] = driver.Delivery{Record: in.record, Receipt: uint64(m.Offset)}
		size += len(in.record.Body)
		n++
	}
	if f.tracker == nil {
		return n, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, delivery := range into[:n] {
		f.tracker.Deliver(int64(delivery.Receipt))
	}
	before := f.tracker.Point()
	if f.tracker.SkipTo(read); f.tracker.Point() != before {
		f.pacer.Note()
	}
	return n, nil
}

func (f *feed) Ack(receipt uint64) {
	if f.pacer == nil {
		return
	}
	f.mu.Lock()
	f.tracker.Ack(int64(receipt))
	f.mu.Unlock()
	f.pacer.Note()
}

func (f *feed) commitPoint() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tracker.Point()
}

func describe(q remoting.Queue) string {
	return fmt.Sprintf("queue %d of topic %q on broker %q", q.QueueId, q.Topic, q.BrokerName)
}
