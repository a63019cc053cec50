package builtin_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func mustBeFull(t *testing.T, c *bt.Client, src driver.Source) {
	t.Helper()
	records := bt.Records(0, 1, 0, 0)
	equal(t, "TrySend", c.Traits().TrySend(src.Destination, records), false)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	err := c.Send(ctx, src.Destination, bt.Spec, records)
	is(t, err, context.DeadlineExceeded)
	is(t, err, driver.ErrNotSent)
}

func TestAFullDestinationPushesBackAlone(t *testing.T) {
	inBubble(t, "max_bytes=1000", func(t *testing.T, c *bt.Client) {
		c.Create(jobs, billing)
		c.Put(jobs, bt.Record("oversize", 0, 5000))
		mustBeFull(t, c, jobs)
		c.Put(orders, bt.Record("other", 0, 0))
		sent := make(chan error)
		go func() { sent <- c.Send(t.Context(), jobs.Destination, bt.Spec, bt.Records(1, 1, 0, 0)) }()
		synctest.Wait()
		c.Join(jobs).Expect("oversize 1")
		bt.Must(t, <-sent)
	})
}

func TestRetriesAreChargedToTheirOwnerAndNeverWait(t *testing.T) {
	inBubble(t, "max_bytes=1000", func(t *testing.T, c *bt.Client) {
		c.Create(jobs)
		retries, spec := bt.Queue("ferry:retries"), driver.Spec{Shared: true, Owner: jobs.Destination}
		_, err := c.Declare(t.Context(), retries, spec)
		bt.Must(t, err)
		for range 3 {
			r := dueIn(time.Hour, "retry", anyShard)
			r.Body = make([]byte, 2000)
			bt.Must(t, c.Send(t.Context(), retries.Destination, spec, []*driver.Record{r}))
		}
		mustBeFull(t, c, jobs)
		time.Sleep(time.Hour)
		c.Join(retries).Expect("retry retry retry")
		c.Put(jobs, bt.Record("new", 0, 0))
	})
}

func TestNeitherAStuckRecordNorRetentionFillsATopic(t *testing.T) {
	inBubble(t, "max_bytes=1000&retention_bytes=50000", func(t *testing.T, c *bt.Client) {
		c.Create(billing)
		m := c.Join(billing)
		c.Put(orders, bt.Record("stuck", 0, 0))
		m.Next()
		for range 200 {
			c.Put(orders, bt.Record("next", 0, 900))
			m.Expect("next")
		}
		m.Leave()
		equal(t, "waiting", c.Waiting(billing), "stuck")
	})
}

func TestDeletingTheSlowestGroupMakesRoom(t *testing.T) {
	inBubble(t, "max_bytes=1000", func(t *testing.T, c *bt.Client) {
		idle := bt.Group("orders", "idle")
		c.Create(billing, idle)
		c.Put(orders, bt.Record("a", 0, 2000))
		c.Join(billing).Expect("a")
		mustBeFull(t, c, orders)
		bt.Must(t, c.Delete(t.Context(), idle, bt.Spec))
		c.Put(orders, bt.Record("b", 0, 0))
	})
}

func TestMemoryKeepsTheRecordAndAllocatesNothing(t *testing.T) {
	c := bt.Open(t, "mem://?retention_bytes=10000")
	c.Create(billing)
	m, trySend, records := c.Join(billing), c.Traits().TrySend, bt.Records(0, 1, 0, 100)
	allocations := testing.AllocsPerRun(1000, func() {
		if !trySend(orders.Destination, records) {
			t.Fatal("TrySend declined")
		}
		if d := <-m.Deliveries; d.Record != records[0] || !d.Ack() {
			t.Fatal("the record was copied")
		}
	})
	equal(t, "allocations", allocations, 0)
}
