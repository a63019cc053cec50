package tiny

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
)

// Consume leaves it to queuekit to divide the shards among the members.
func (c conn) Consume(ctx context.Context, req driver.Membership, member driver.Member) error {
	ns, src := c.locate(req.Source)
	l := &link{ns: ns, src: src, durable: src.Durable(), sharded: src.Durable() && !req.Source.Attached}
	if !l.durable {
		l.src.Group = rand.Text()
	}
	l.queue = ns.queue(l.src)
	l.queue.members++
	ns.Unlock()
	return queuekit.Consume(ctx, l, req, member, c.cfg.Logger)
}

// link is the [queuekit.Link] of one member.
type link struct {
	ns               *namespace
	src              driver.Source
	durable, sharded bool
	queue            *queue
	// notes is a live subscription to what the members of src announce.
	notes driver.Source
}

func (l *link) Open(_ context.Context, shard int, _ func(error)) (queuekit.Consumer, error) {
	// With no connection to break, a claim is never lost.
	return &consumer{link: l, shard: shard}, nil
}

func (l *link) ReplyAddress() string {
	if l.src.Kind == driver.Reply {
		return l.src.Name
	}
	return ""
}

func (l *link) Listen(context.Context) error {
	l.ns.Lock()
	defer l.ns.Unlock()
	topic := driver.Destination{Kind: driver.Topic, Name: fmt.Sprint("members of ", l.src)}
	l.notes = driver.Source{Destination: topic, Group: rand.Text()}
	l.ns.queue(l.notes)
	return nil
}

func (l *link) Hear(ctx context.Context) ([]byte, error) {
	l.ns.Lock()
	defer l.ns.Unlock()
	q := l.ns.queue(l.notes)
	if err := l.ns.wait(ctx, func() bool { return len(q.entries) > 0 }); err != nil {
		return nil, err
	}
	note := q.entries[0].record.Body
	q.entries = q.entries[1:]
	return note, nil
}

func (l *link) Announce(_ context.Context, note []byte) error {
	l.ns.Lock()
	defer l.ns.Unlock()
	l.ns.store(l.notes.Destination, &driver.Record{Body: note})
	return nil
}

func (l *link) Close(context.Context) {
	l.ns.Lock()
	defer l.ns.Unlock()
	l.queue.members--
	delete(l.ns.queues[l.notes.Destination], l.notes.Group)
	if l.src.Kind == driver.Reply {
		delete(l.ns.queues, l.src.Destination)
	} else if !l.durable {
		delete(l.ns.queues[l.src.Destination], l.src.Group)
	}
}
