// Package brokertest drives the built-in broker in tests, as the engine would.
package brokertest

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// patience is how long a test waits for what should happen at once.
const patience = time.Minute

// T is what testing.T and rapid.T have in common.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

// Spec is the shape of the destinations in tests.
var Spec = driver.Spec{Shards: 2, Shared: true}

// Queue names a queue.
func Queue(name string) driver.Source {
	return driver.Source{Destination: driver.Destination{Kind: driver.Queue, Name: name}}
}

// Group names a topic's group or, with no group, the topic.
func Group(topic, group string) driver.Source {
	return driver.Source{Destination: driver.Destination{Kind: driver.Topic, Name: topic}, Group: group}
}

// Record returns a record whose body is of the given size and follows from its ID.
func Record(id string, shard, size int) *driver.Record {
	// Copying costs the race detector far less than a write for each byte.
	word := binary.BigEndian.AppendUint32(nil, uint32(driver.ShardOf(id, 1<<30)))
	body := bytes.Repeat(word, size/len(word)+1)[:size:size]
	return &driver.Record{ID: id, Shard: int32(shard), Body: body}
}

// Records returns n records of one shard, whose IDs count from first.
func Records(first, n, shard, size int) []*driver.Record {
	records := make([]*driver.Record, n)
	for i := range records {
		records[i] = Record(fmt.Sprint(first+i), shard, size)
	}
	return records
}

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await returns the next value of a channel.
func Await[V any](t T, c <-chan V, what string) (v V) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// Dial opens the driver of a URL.
func Dial(ctx context.Context, url string) (driver.Driver, error) {
	cfg, err := driver.ParseURL(url)
	if err != nil {
		return nil, err
	}
	cfg.Logger = slog.New(slog.DiscardHandler)
	return cfg.Open(ctx)
}

// Client is a driver whose helpers fail the test on an error.
type Client struct {
	driver.Driver
	t T
	// Shut closes the driver, once.
	Shut func() error
}

// Open opens a URL until the test ends.
func Open(t T, url string) *Client {
	t.Helper()
	d, err := Dial(t.Context(), url)
	Must(t, err)
	return Wrap(t, d)
}

// Wrap closes a driver when the test ends.
func Wrap(t T, d driver.Driver) *Client {
	c := &Client{Driver: d, t: t, Shut: sync.OnceValue(func() error { return d.Close(context.Background()) })}
	t.Cleanup(func() { _ = c.Shut() })
	return c
}

// Create declares sources.
func (c *Client) Create(sources ...driver.Source) {
	c.t.Helper()
	for _, src := range sources {
		_, err := c.Declare(c.t.Context(), src, Spec)
		Must(c.t, err)
	}
}

// Put sends records to the destination of a source.
func (c *Client) Put(to driver.Source, records ...*driver.Record) {
	c.t.Helper()
	Must(c.t, c.Send(c.t.Context(), to.Destination, Spec, records))
}

// Stats inspects a source.
func (c *Client) Stats(src driver.Source) driver.Stats {
	c.t.Helper()
	stats, err := c.Inspect(c.t.Context(), src, Spec)
	Must(c.t, err)
	return stats
}

// Waiting returns the IDs that Peek shows, joined by spaces.
func (c *Client) Waiting(src driver.Source) string {
	c.t.Helper()
	var ids []byte
	Must(c.t, c.Peek(c.t.Context(), src, Spec, func(r *driver.Record) bool {
		ids = append(append(ids, ' '), r.ID...)
		return true
	}))
	return string(ids[min(1, len(ids)):])
}
