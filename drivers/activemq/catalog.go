package activemq

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

const (
	// propertyTag holds an entry's random tag, by which a selector passes over it.
	propertyTag = "ferry_entry"
	tagLength   = 12
	// maxSelected is how many tags fit in the broker's 128 KiB frame.
	maxSelected = 8000
	// browseInterval is how long a browse is trusted. One ends early, with no
	// error, if the broker has no memory to page entries in.
	browseInterval = 30 * time.Second
)

// catalog is one connection's copy of a queue that is only ever browsed. Another
// connection may reach another broker, so it starts afresh.
type catalog struct {
	size atomic.Int64 // len(entries), without waiting for mu

	mu      sync.Mutex
	watched bool
	// news has the broker's advisories about the queue's producers, or is nil if
	// the broker gives none. Each append attaches and detaches a producer.
	news    *drainer
	trusted time.Time // until when, if there is no news
	tags    []string
	entries [][]byte
}

func (c *client) AppendCatalog(ctx context.Context, entry []byte) error {
	if c.cfg.Verify {
		if _, err := c.ReadCatalog(ctx, -1); err != nil {
			return err // Sending would create it.
		}
	}
	cn, err := c.sending.Get(ctx)
	if err != nil {
		return err
	}
	m := &amqp.Message{
		Header:                durable,
		ApplicationProperties: map[string]any{propertyTag: rand.Text()[:tagLength]},
		Data:                  [][]byte{slices.Clone(entry)},
	}
	return cn.do(ctx, func() error {
		sender, err := cn.newSender(queueScheme + c.names.catalog())
		if err != nil {
			return err
		}
		receipt, err := sender.SendWithReceipt(untilBroken, m, nil)
		if err != nil {
			return err
		}
		state, err := receipt.Wait(untilBroken)
		if err != nil {
			return err
		}
		// Readers have been told by the time that the broker confirms the detach.
		if err := sender.Close(untilBroken); err != nil {
			return err
		}
		return outcome(state)
	})
}

func (c *client) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	if cn, ok := c.receiving.Current(); beyond >= 0 && (!ok || cn.catalog.size.Load() <= int64(beyond)) {
		select {
		case <-time.After(driver.PollInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	var entries [][]byte
	err := c.control(ctx, func(cn *conn) (err error) {
		entries, err = c.refreshCatalog(cn)
		return err
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// refreshCatalog costs one round trip while nothing is appended.
func (c *client) refreshCatalog(cn *conn) ([][]byte, error) {
	cat := &cn.catalog
	cat.mu.Lock()
	defer cat.mu.Unlock()
	if !cat.watched {
		if err := c.watchCatalog(cn); err != nil {
			return nil, err
		}
	}
	if cat.news == nil {
		cat.trusted = time.Time{}
	} else if n, err := cat.news.round(discard); err != nil {
		cat.news, cat.watched, cat.trusted = nil, false, time.Time{}
		return nil, err
	} else if n > 0 {
		cat.trusted = time.Time{}
	}
	if time.Now().After(cat.trusted) {
		if err := cat.browse(cn, queueScheme+composite(c.names.catalog())); err != nil {
			return nil, err
		}
		cat.trusted = time.Now().Add(browseInterval)
		cat.size.Store(int64(len(cat.entries)))
	}
	return slices.Clip(cat.entries), nil
}

func (c *client) watchCatalog(cn *conn) error {
	seen, err := cn.probe(queueScheme, composite(c.names.catalog()))
	switch {
	case cannotTell(err) && !c.cfg.Verify:
		cn.catalog.watched = true
		return nil
	case err != nil:
		return err
	case c.cfg.Verify && !seen.exists:
		return &driver.MissingError{Objects: c.Objects(driver.Source{}, driver.Spec{})}
	}
	cn.catalog.news, err = cn.newDrainer(reading{address: advisoryPrefix + "Producer.Queue." + c.names.catalog()})
	if err != nil && !unauthorized(err) {
		return err
	}
	cn.catalog.watched = true
	return nil
}

// browse asks for the entries that it lacks until there are none, since a queue
// policy on the broker ends each browse after maxBrowsePageSize messages.
func (cat *catalog) browse(cn *conn, address string) error {
	for {
		selector := propertyTag + " IS NOT NULL"
		if len(cat.tags) > 0 {
			selector = propertyTag + " NOT IN ('" + strings.Join(cat.tags[:min(len(cat.tags), maxSelected)], "','") + "')"
		}
		known := len(cat.tags)
		repeated := max(known-maxSelected, 0)
		_, err := cn.readAll(reading{address: address, selector: selector, browse: true}, func(m *amqp.Message) {
			if repeated > 0 {
				repeated--
				return
			}
			cat.tags = append(cat.tags, strings.ReplaceAll(text(m.ApplicationProperties[propertyTag]), "'", "''"))
			cat.entries = append(cat.entries, m.GetData())
		})
		if err != nil || len(cat.tags) == known {
			return err
		}
	}
}
