package rabbitmq

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

const (
	catalogPrefetch = 1000
	emptyPatience   = 500 * time.Millisecond
	streamOffset    = "x-stream-offset"
)

// catalog keeps the namespace's catalog in a stream, and follows its tail.
//
// AMQP cannot ask where a stream ends, only for its last chunk of messages, whose
// length it does not give. So each entry, once confirmed, is followed by an empty
// seal, which must land in a later chunk. All finished appends then lie before
// the first message of the last chunk.
type catalog struct {
	rabbit *rabbit
	stream object
	turn   chan struct{} // a lock on tail
	tail   *tail
}

// tail is what one consumer has read of the stream.
type tail struct {
	mu      sync.Mutex
	entries [][]byte
	next    int64 // the offset after the last one read
	err     error
	changed chan struct{}
}

func newCatalog(r *rabbit) *catalog {
	return &catalog{rabbit: r, stream: r.catalogStream(), turn: make(chan struct{}, 1)}
}

func (r *rabbit) AppendCatalog(ctx context.Context, entry []byte) error {
	c := r.catalog
	t, err := c.follow(ctx)
	if err != nil {
		return err
	}
	if err := c.write(ctx, entry); err != nil {
		return err
	}
	if err := c.write(ctx, nil); err != nil {
		return err
	}
	// In a cluster this node's replica may lag. The writer must see who came first.
	_, err = t.await(ctx, func() bool {
		return slices.ContainsFunc(t.entries, func(e []byte) bool { return bytes.Equal(e, entry) })
	})
	return err
}

func (r *rabbit) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	t, err := r.catalog.follow(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := t.await(ctx, func() bool { return len(t.entries) > beyond }); err != nil {
		return nil, err
	}
	last, err := r.catalog.lastChunk(ctx)
	if err != nil {
		return nil, err
	}
	return t.await(ctx, func() bool { return t.next > last })
}

func (c *catalog) write(ctx context.Context, entry []byte) error {
	return c.rabbit.publishers.publishOne(ctx, outgoing{
		key: c.stream.name, mandatory: true, message: amqp.Publishing{DeliveryMode: amqp.Persistent, Body: entry},
	})
}

// follow returns a running tail.
func (c *catalog) follow(ctx context.Context) (*tail, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.tail != nil && c.tail.running() {
		return c.tail, nil
	}
	r := c.rabbit
	if err := r.ensure(ctx, r.layout(driver.Source{}, driver.Spec{})...); err != nil {
		return nil, err
	}
	// The count is only a hint, which saves lastChunk a wait on a new stream.
	q, err := r.stat(ctx, c.stream.name)
	if err == nil && q.Messages == 0 {
		err = c.write(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	ch, deliveries, err := c.read(ctx, "first", catalogPrefetch)
	if err != nil {
		return nil, err
	}
	t := &tail{changed: make(chan struct{})}
	ch.conn.spawn(func() {
		defer ch.Close()
		for d := range deliveries {
			t.update(func() {
				if t.next = offsetOf(&d) + 1; len(d.Body) > 0 {
					t.entries = append(t.entries, d.Body)
				}
			})
			_ = d.Ack(false) // If it fails, deliveries closes.
		}
		t.update(func() { t.err = classify(ch.whyCancelled(c.stream.name)) })
	})
	c.tail = t
	return t, nil
}

func (c *catalog) read(ctx context.Context, from string, prefetch int) (*channel, <-chan amqp.Delivery, error) {
	var deliveries <-chan amqp.Delivery
	ch, err := c.rabbit.consuming.open(ctx, func(ch *channel) (err error) {
		deliveries, err = subscribe(ch, c.stream.name, prefetch, amqp.Table{streamOffset: from})
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return ch, deliveries, nil
}

// lastChunk returns the offset at which the stream's last chunk starts.
func (c *catalog) lastChunk(ctx context.Context) (int64, error) {
	ch, deliveries, err := c.read(ctx, "last", 1)
	if err != nil {
		return 0, err
	}
	defer ch.discard()
	for patience := emptyPatience; ; patience *= 2 {
		select {
		case d, open := <-deliveries:
			if !open {
				return 0, classify(ch.whyCancelled(c.stream.name))
			}
			return offsetOf(&d), nil
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(patience):
		}
		// A new, empty stream sometimes has a count of 1. A seal gives it a last
		// chunk. If the broker is only slow, the read need not wait for that seal.
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := c.write(attempt, nil)
		cancel()
		if errors.Is(err, driver.ErrRefused) {
			return 0, err
		}
	}
}

func offsetOf(d *amqp.Delivery) int64 {
	offset, _ := d.Headers[streamOffset].(int64)
	return offset
}

func (t *tail) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *tail) running() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err == nil
}

// await returns the entries once reached, which runs under the lock, is true.
func (t *tail) await(ctx context.Context, reached func() bool) ([][]byte, error) {
	for {
		t.mu.Lock()
		done, entries, err, changed := reached(), slices.Clip(t.entries), t.err, t.changed
		t.mu.Unlock()
		if err != nil {
			return nil, err
		}
		if done {
			return entries, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
