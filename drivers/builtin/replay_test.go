package builtin_test

import (
	"testing"
	"time"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func seek(t *testing.T, c *bt.Client, to driver.Position) (waiting string) {
	t.Helper()
	bt.Must(t, c.Seek(t.Context(), billing, bt.Spec, to))
	return c.Waiting(billing)
}

func TestSeek(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		c.Create(orders)
		c.Put(orders, bt.Record("a", 0, 0), bt.Record("b", 1, 0))
		c.Create(billing)
		cursor := c.Stats(billing).Cursor
		c.Put(orders, bt.Record("c", 0, 0))
		time.Sleep(time.Millisecond)
		between := time.Now()
		c.Put(orders, bt.Record("d", 0, 0), bt.Record("e", anyShard, 0))

		equal(t, "earliest", seek(t, c, driver.Position{}), "a c d b e")
		equal(t, "cursor", seek(t, c, driver.Position{Cursor: cursor}), "c d e")
		equal(t, "time", seek(t, c, driver.Position{Time: between}), "d e")
		equal(t, "far future", seek(t, c, driver.Position{Time: between.AddDate(5000, 0, 0)}), "")
		equal(t, "far past", seek(t, c, driver.Position{Time: between.AddDate(-1000, 0, 0)}), "a c d b e")

		other := bt.Group("other", "g")
		c.Create(other)
		for _, bad := range []string{"x", cursor + ".0", cursor + "99", c.Stats(other).Cursor} {
			is(t, c.Seek(t.Context(), billing, bt.Spec, driver.Position{Cursor: bad}), driver.ErrInvalid)
		}
		c.Join(billing)
		is(t, c.Seek(t.Context(), billing, bt.Spec, driver.Position{}), driver.ErrInUse)
	})
}

func TestRetentionBySize(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url+"retention_bytes=130000")
		c.Create(billing)
		start := c.Stats(billing).Cursor
		c.Put(orders, bt.Record("quiet", 1, 0))
		c.Put(orders, bt.Records(0, 6, 0, 40_000)...)
		equal(t, "unread", seek(t, c, driver.Position{}), "0 1 2 3 4 5 quiet")
		bt.Must(t, c.Purge(t.Context(), billing, bt.Spec))
		equal(t, "retained", seek(t, c, driver.Position{Cursor: start}), "3 4 5")
		mustHearOfGap(t, c.Join(billing), "no longer retained")
	})
}

func TestRetentionByTime(t *testing.T) {
	inBubble(t, "retention=1h", func(t *testing.T, c *bt.Client) {
		c.Create(orders)
		for _, id := range []string{"old", "new"} {
			c.Put(orders, bt.Record(id, 0, 0))
			time.Sleep(40 * time.Minute)
		}
		c.Create(billing)
		equal(t, "retained", seek(t, c, driver.Position{}), "new")
	})
}

func TestSeekKeepsAnUnackedRecordOlderThanRetention(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url+"retention=0s")
		c.Create(billing)
		c.Put(orders, bt.Records(0, 3, 0, 40_000)...)
		m := c.Join(billing)
		m.Next()
		m.Expect("1 2")
		m.Leave()
		equal(t, "own cursor", seek(t, c, driver.Position{Cursor: c.Stats(billing).Cursor}), "0")
		equal(t, "earliest", seek(t, c, driver.Position{}), "0")
		equal(t, "now", seek(t, c, driver.Position{Time: time.Now().Add(time.Second)}), "")
	})
}
