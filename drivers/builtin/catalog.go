package builtin

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

type catalog struct {
	mu      sync.Mutex
	entries [][]byte
	grown   event
}

func (c *catalog) len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries)
}

func (c *catalog) add(entry []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = append(c.entries, entry)
	c.grown.fire()
}

func (c *conn) AppendCatalog(ctx context.Context, entry []byte) error {
	entry = bytes.Clone(entry)
	return c.broker.exclusive(ctx, func() error {
		index := c.home.catalog.len()
		if c.verify && index == 0 {
			return c.missing(driver.Source{})
		}
		err := c.broker.persist(func(batch store.Batch) {
			batch.PutCatalogEntry(store.CatalogEntry{Namespace: c.home.name, Index: index, Data: entry})
		})
		if err == nil {
			c.home.catalog.add(entry)
		}
		return err
	})
}

func (c *conn) deleteCatalog() error {
	catalog := &c.home.catalog
	catalog.mu.Lock()
	count := len(catalog.entries)
	catalog.entries = nil
	catalog.mu.Unlock()
	return c.broker.persist(func(batch store.Batch) {
		for index := range count {
			batch.DeleteCatalogEntry(c.home.name, index)
		}
	})
}

func (c *conn) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	catalog := &c.home.catalog
	catalog.mu.Lock()
	defer catalog.mu.Unlock()
	for {
		if err := c.Ping(ctx); err != nil {
			return nil, err
		}
		if c.verify && len(catalog.entries) == 0 {
			return nil, c.missing(driver.Source{})
		}
		if len(catalog.entries) > beyond {
			return slices.Clip(catalog.entries), nil
		}
		catalog.grown.wait(ctx, &catalog.mu, c.broker.stopped())
	}
}
