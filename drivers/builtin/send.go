package builtin

import (
	"context"
	"fmt"
	"time"

	"github.com/ferry/ferry/core/driver"
)

func (c *conn) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	if err := ctx.Err(); err != nil {
		return driver.NotSent(err)
	}
	if to.Kind == driver.Reply {
		c.home.reply(to.Name, records)
		return nil
	}
	d := c.find(to)
	if d == nil {
		return errUndeclared(to.Name)
	}
	if err := d.checkShards(records); err != nil {
		return err
	}
	// Only a finished retry frees its original, so it must get past any limit.
	urgent := spec.Owner != driver.Destination{}
	if !d.inMemory() {
		return c.broker.disk.send(ctx, d, records, urgent)
	}
	if !urgent {
		if err := d.quota.await(ctx, d.name); err != nil {
			return err
		}
	}
	if !d.storeInMemory(records) {
		return errUndeclared(to.Name)
	}
	return nil
}

// trySend is [driver.Traits.TrySend].
func (c *conn) trySend(to driver.Destination, records []*driver.Record) bool {
	if to.Kind == driver.Reply {
		c.home.reply(to.Name, records)
		return true
	}
	if c.broker.disk != nil {
		return false
	}
	d := c.find(to)
	return d != nil && !d.quota.full() && d.checkShards(records) == nil && d.storeInMemory(records)
}

func (d *destination) checkShards(records []*driver.Record) error {
	for _, r := range records {
		if (r.Shard < 0 || int(r.Shard) >= d.shards()) && (r.Shard != driver.AnyShard || !d.shared) {
			return invalid("%q has %d shards, and no place for a record of shard %d", d.name, d.shards(), r.Shard)
		}
	}
	return nil
}

// storeInMemory reports false if the destination has been deleted.
func (d *destination) storeInMemory(records []*driver.Record) bool {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.deleted {
		return false
	}
	d.admit(records, now, d.holdInMemory)
	d.reveal()
	return true
}

func errUndeclared(name string) error {
	return driver.NotSent(fmt.Errorf("%q has been deleted, or was never declared", name))
}
