package rocketmq

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// open returns the catalog's queue. The first time, it finds it and reads the archive.
func (c *catalog) open(ctx context.Context) (remoting.Queue, error) {
	q := remoting.Queue{Topic: c.name}
	if err := c.opening.take(ctx); err != nil {
		return q, err
	}
	defer c.opening.release()
	c.mu.Lock()
	q.BrokerName = c.home
	c.mu.Unlock()
	if q.BrokerName != "" {
		return q, nil
	}

	var err error
	if q.BrokerName, err = c.findHome(ctx); err != nil {
		return q, err
	}
	if err := c.cluster.on(ctx, q.BrokerName, func(conn *remoting.Conn) error { return c.restore(ctx, conn) }); err != nil {
		return q, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.home = q.BrokerName
	return q, nil
}

// findHome returns the one broker on which the catalog's topic can be written.
// The others have it read-only, so that nobody starts a second catalog while the
// home is down and its route is gone.
func (c *catalog) findHome(ctx context.Context) (string, error) {
	masters, route, err := c.cluster.survey(ctx, c.name)
	if err != nil {
		return "", err
	}
	if _, err := c.cluster.name(); err != nil {
		return "", err
	}
	var home string
	switch writable := adoptLayout(route).Parts; {
	case len(writable) == 1:
		home = writable[0].Broker
	case len(writable) > 1:
		return "", driver.Refused(fmt.Errorf("rocketmq: topic %q must be writable on one broker only, not on %d", c.name, len(writable)))
	case len(route) > 0:
		return "", driver.NotSent(fmt.Errorf("rocketmq: the broker that keeps topic %q is down or read-only", c.name))
	case c.cfg.Verify:
		return "", &driver.MissingError{Objects: catalogObjects(c.name)}
	default:
		home = masters[0]
		if err := c.putTopic(ctx, home, remoting.Read|remoting.Write); err != nil {
			return "", err
		}
	}
	if c.cfg.Verify {
		return home, c.cluster.on(ctx, home, func(conn *remoting.Conn) error {
			found, err := conn.HasGroup(ctx, c.name)
			if err == nil && !found {
				err = &driver.MissingError{Objects: catalogObjects(c.name)[1:]}
			}
			return err
		})
	}
	for _, broker := range masters {
		if _, marked := placementOn(route, broker); !marked && broker != home {
			if err := c.putTopic(ctx, broker, remoting.Read); err != nil {
				c.cfg.Logger.Warn("cannot mark a broker as not keeping the catalog", "broker", broker, "error", err)
			}
		}
	}
	return home, nil
}

func (c *catalog) putTopic(ctx context.Context, broker string, perm remoting.Perm) error {
	return c.cluster.on(ctx, broker, func(conn *remoting.Conn) error { return conn.PutTopic(ctx, c.name, 1, perm) })
}

// use runs do on the catalog's broker. After a failure, the next use asks the
// name servers again, since a replica may have taken over.
func (c *catalog) use(ctx context.Context, do func(*remoting.Conn, remoting.Queue) error) error {
	q, err := c.open(ctx)
	if err != nil {
		return err
	}
	err = c.cluster.on(ctx, q.BrokerName, func(conn *remoting.Conn) error { return do(conn, q) })
	if err != nil && ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.home = ""
		if errors.Is(err, remoting.ErrNoTopic) {
			c.next = 0
		}
	}
	return err
}

// sync reads the entries that are new.
func (c *catalog) sync(ctx context.Context) error {
	return c.use(ctx, func(conn *remoting.Conn, q remoting.Queue) error { return c.catchUp(ctx, conn, q) })
}

func (c *catalog) catchUp(ctx context.Context, conn *remoting.Conn, q remoting.Queue) error {
	for {
		pull := c.nextPull(q)
		page, err := conn.Pull(pull).Wait(ctx)
		if err == nil {
			err = c.absorb(ctx, conn, pull, page)
		}
		if err != nil || page.Next >= page.End {
			return err
		}
	}
}

// await waits for a while, or until there may be more than so many of the engine's entries.
func (c *catalog) await(ctx context.Context, beyond int) error {
	return c.use(ctx, func(conn *remoting.Conn, q remoting.Queue) error {
		// In this order, an entry that another caller reads meanwhile is not slept through.
		if pull := c.nextPull(q); len(c.engineEntries()) <= beyond {
			page, err := conn.Poll(ctx, pull)
			if err == nil {
				err = c.absorb(ctx, conn, pull, page)
			}
			if err != nil || page.Next >= page.End {
				return err
			}
		}
		return c.catchUp(ctx, conn, q)
	})
}

func (c *catalog) nextPull(q remoting.Queue) remoting.Pull {
	c.mu.Lock()
	defer c.mu.Unlock()
	return remoting.Pull{Group: readerGroup, Queue: q, Offset: c.next, Limit: pageLimit}
}

// absorb applies a page. Pulls may overlap, since each starts within what is known.
func (c *catalog) absorb(ctx context.Context, conn *remoting.Conn, pull remoting.Pull, page remoting.Page) error {
	if page.Moved {
		// What has expired is in the archive.
		if err := c.restore(ctx, conn); err != nil {
			return err
		}
		c.mu.Lock()
		c.next = page.First
		c.mu.Unlock()
		if page.First == pull.Offset {
			return nil
		}
		return c.catchUp(ctx, conn, pull.Queue)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for rest := page.Messages; len(rest) > 0; {
		m, after, err := remoting.CutMessage(rest)
		if err != nil {
			return err
		}
		var e entry
		if body, _ := m.Body(0); json.Unmarshal(body, &e) == nil && e.ID != "" {
			e.Stored = m.Stored
			c.apply(e)
		}
		rest = after
	}
	if pull.Offset <= c.next {
		c.next = max(c.next, page.Next)
	}
	return nil
}

// append returns once the entry can be read, and is in the archive.
func (c *catalog) append(ctx context.Context, e entry) error {
	e.ID = rand.Text()
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return c.use(ctx, func(conn *remoting.Conn, q remoting.Queue) error {
		offset, err := conn.Send(q, nil, body).Wait(ctx)
		for pause := time.Millisecond; err == nil; pause = min(2*pause, time.Second) {
			if err = c.catchUp(ctx, conn, q); err != nil {
				break
			}
			entries, next := c.position()
			if slices.ContainsFunc(entries, func(read entry) bool { return read.ID == e.ID }) {
				return c.archive(ctx, conn, q, len(entries))
			}
			if next > offset {
				// The topic was replaced, and has grown past the old position.
				c.mu.Lock()
				c.next = 0
				c.mu.Unlock()
			}
			err = sleep(ctx, pause)
		}
		return err
	})
}

func (c *catalog) position() (entries []entry, next int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries, c.next
}
