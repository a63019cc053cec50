package rocketmq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

const (
	// auditInterval is how often a reader makes sure that the archive is whole.
	auditInterval = time.Minute
	// archiveType marks the subscriptions that hold entries.
	archiveType = "FERRY"
	// A broker that returns an empty archive after so many writes does not keep it.
	archiveTries = 3
)

func (c *catalog) readArchive(ctx context.Context, conn *remoting.Conn) ([]entry, error) {
	group, err := conn.Group(ctx, c.name)
	if errors.Is(err, remoting.ErrNoGroup) {
		return nil, nil
	}
	slices.SortFunc(group.Subscriptions, func(a, b remoting.Subscription) int { return cmp.Compare(a.Version, b.Version) })
	var entries []entry
	for _, s := range group.Subscriptions {
		var e entry
		if s.Type == archiveType && json.Unmarshal([]byte(s.Expression), &e) == nil {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func (c *catalog) writeArchive(ctx context.Context, conn *remoting.Conn, entries []entry) error {
	group := remoting.Group{Name: c.name, Subscriptions: make([]remoting.Subscription, len(entries))}
	for i, e := range entries {
		text, err := json.Marshal(e)
		if err != nil {
			return err
		}
		group.Subscriptions[i] = remoting.Subscription{Topic: c.name, Type: archiveType, Expression: string(text), Version: int64(i)}
	}
	return conn.PutGroup(ctx, group)
}

// restore applies the archive, which is a start of the list, as what is known is.
func (c *catalog) restore(ctx context.Context, conn *remoting.Conn) error {
	entries, err := c.readArchive(ctx, conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range entries {
		c.apply(e)
	}
	return err
}

// archive makes sure that the archive has at least the first n entries.
//
// The broker cannot compare and swap, so a slow writer may replace the archive
// with a shorter one. Each writer therefore reads the topic again afterwards,
// and goes on until the archive has all of it. Should it die in between, the
// topic still has the entries, and the next writer or audit copies them.
func (c *catalog) archive(ctx context.Context, conn *remoting.Conn, q remoting.Queue, n int) error {
	if err := c.archiving.take(ctx); err != nil {
		return err
	}
	defer c.archiving.release()
	for writes := 0; ; writes++ {
		archived, err := c.readArchive(ctx, conn)
		if err != nil || len(archived) >= n {
			return err
		}
		if len(archived) == 0 && writes >= archiveTries {
			return driver.Refused(fmt.Errorf("rocketmq: broker %q does not keep the subscriptions of a group, so it is too old for Ferry", q.BrokerName))
		}
		entries, _ := c.position()
		if err := c.writeArchive(ctx, conn, entries); err != nil {
			return err
		}
		if err := c.catchUp(ctx, conn, q); err != nil {
			return err
		}
		latest, _ := c.position()
		n = len(latest)
	}
}

// audit mends the archive, if it has not been looked at lately.
func (c *catalog) audit(ctx context.Context) error {
	c.mu.Lock()
	n := len(c.entries)
	due := n > 0 && time.Since(c.audited) > auditInterval
	if due {
		c.audited = time.Now()
	}
	c.mu.Unlock()
	if !due {
		return nil
	}
	return c.use(ctx, func(conn *remoting.Conn, q remoting.Queue) error { return c.archive(ctx, conn, q, n) })
}
