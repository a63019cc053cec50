package file

import (
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func TestABacklogDrainsInOrderPastAStuckRecord(t *testing.T) {
	const count, batchSize, shards = 5000, 500, 2
	disk := vfs.NewMem()
	c := openOn(t, disk)
	c.Create(jobs)
	for first := 0; first < count; first += batchSize {
		records := bt.Records(first, batchSize, 0, 100)
		for i, r := range records {
			r.Shard = int32(i % shards)
		}
		c.Put(jobs, append(records, &driver.Record{ID: "later", Due: time.Now().Add(time.Hour).UnixMilli()})...)
	}
	bt.Must(t, c.Shut())

	c = openOn(t, disk)
	m := c.Join(jobs)
	var seen [shards]int
	for range count {
		d := m.Next()
		if d.ID != strconv.Itoa(seen[d.Shard]*shards+int(d.Shard)) {
			t.Fatalf("got %s out of order", d.ID)
		}
		if seen[d.Shard]++; d.ID != "0" {
			d.Ack()
		}
	}
	m.Leave()
	if unacked, backlog := c.Waiting(jobs), c.Stats(jobs).Backlog; unacked != "0" || backlog != 1+count/batchSize {
		t.Errorf("%q is unacked, and the backlog is %d", unacked, backlog)
	}
}

func TestGroupsShareWhatTheyReadFromTheDisk(t *testing.T) {
	c := openOn(t, vfs.NewMem())
	shipping := bt.Group("orders", "shipping")
	c.Create(billing, shipping)
	c.Put(orders, bt.Records(0, 20, 0, 5000)...)
	var held []*driver.Record
	first, second := c.Join(billing), c.Join(shipping)
	for range 20 {
		held = append(held, first.Next().Record)
	}
	// A chunk that loses its slot to another is decoded again.
	shared := 0
	for _, r := range held {
		got := second.Next().Record
		if got.ID != r.ID {
			t.Fatalf("one group got %s, and the other %s", r.ID, got.ID)
		}
		if got == r {
			shared++
		}
	}
	if shared == 0 {
		t.Error("each group has its own copy")
	}
}
