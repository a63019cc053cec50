package builtin_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func dueIn(delay time.Duration, id string, shard int) *driver.Record {
	r := bt.Record(id, shard, 0)
	r.Due = time.Now().Add(delay).UnixMilli()
	return r
}

func TestADelayedRecordJoinsItsTopicWhenDue(t *testing.T) {
	inBubble(t, "", func(t *testing.T, c *bt.Client) {
		const year = 365 * 24 * time.Hour
		c.Create(orders)
		never := &driver.Record{ID: "never", Due: math.MaxInt64}
		c.Put(orders, never, dueIn(year, "b", 0), dueIn(year, "c", 0), dueIn(time.Hour, "a", 0), dueIn(year, "d", 0))
		c.Create(billing)
		group, live := c.Join(billing), c.Join(orders)
		c.Put(orders, bt.Record("now", 0, 0))
		for _, step := range []struct {
			sleep time.Duration
			want  string
		}{{time.Hour - 1, "[now]"}, {1, "[a]"}, {year - time.Hour - 1, "[]"}, {1, "[b c d]"}} {
			time.Sleep(step.sleep)
			equal(t, "the group's", fmt.Sprint(offered(group)), step.want)
			equal(t, "the live subscriber's", fmt.Sprint(offered(live)), step.want)
		}
	})
}

func TestEqualDueTimesKeepTheirOrderAcrossAReopening(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		c.Create(jobs)
		// More than one commit releases, and the last come when they are already due.
		records := bt.Records(0, 600, 0, 8000)
		due := time.Now().Add(200 * time.Millisecond).UnixMilli()
		for _, r := range records {
			r.Due = due
		}
		c.Put(jobs, dueIn(time.Hour, "later", 0))
		c.Put(jobs, records[:590]...)
		equal(t, "backlog", c.Stats(jobs).Backlog, 591)
		bt.Must(t, c.Shut())

		c = bt.Open(t, url)
		m := c.Join(jobs)
		for i, r := range records {
			m.Expect(r.ID)
			if i == 0 {
				equal(t, "early", time.Now().UnixMilli() < due, false)
				c.Put(jobs, records[590:]...)
			}
		}
		m.Leave()
		equal(t, "backlog", c.Stats(jobs).Backlog, 1)
		bt.Must(t, c.Purge(t.Context(), jobs, bt.Spec))
		equal(t, "backlog after a purge", c.Stats(jobs).Backlog, 0)
		c.Put(jobs, dueIn(10*time.Millisecond, "soon", 0))
		c.Join(jobs).Expect("soon")
	})
}

func TestANamedBrokerOutlivesItsBubble(t *testing.T) {
	url := newMemURL()
	synctest.Test(t, func(t *testing.T) {
		c := bt.Open(t, url)
		c.Create(jobs)
		c.Put(jobs, dueIn(time.Hour, "delayed", 0))
		c.Join(jobs)
		waiting := make(chan error)
		go func() {
			_, err := c.ReadCatalog(t.Context(), 0)
			waiting <- err
		}()
		t.Cleanup(func() { is(t, <-waiting, context.Canceled) })
		synctest.Wait()
	})
	c := bt.Open(t, url)
	bt.Must(t, c.AppendCatalog(t.Context(), []byte("entry")))
	c.Join(jobs).Expect("delayed")
}
