package builtin_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func TestShardsStaySpread(t *testing.T) {
	inBubble(t, "", func(t *testing.T, c *bt.Client) {
		const shards = 7
		_, err := c.Declare(t.Context(), jobs, driver.Spec{Shards: shards})
		bt.Must(t, err)
		random := rand.New(rand.NewPCG(1, 2))
		members := []*bt.Member{c.Join(jobs)}
		for range 200 {
			if i := random.IntN(10); i < len(members) && len(members) > 1 {
				members[i].Leave()
				members = append(members[:i], members[i+1:]...)
			} else {
				members = append(members, c.Join(jobs))
			}
			synctest.Wait()
			total := 0
			for _, m := range members {
				claims := int(m.Claims.Load())
				if total += claims; claims != shards/len(members) && claims != shards/len(members)+1 {
					t.Fatalf("one of %d members has %d shards", len(members), claims)
				}
			}
			equal(t, "claims", total, shards)
		}
	})
}

func TestWaitingMembersSplitABatch(t *testing.T) {
	inBubble(t, "", func(t *testing.T, c *bt.Client) {
		c.Create(jobs)
		members := []*bt.Member{c.Join(jobs), c.Join(jobs), c.Join(jobs)}
		synctest.Wait()
		c.Put(jobs, bt.Records(0, 12, anyShard, 0)...)
		for _, m := range members {
			equal(t, "share of a batch", len(offered(m)), 4)
		}
		for i := range 3 {
			c.Put(jobs, bt.Record(fmt.Sprint(i), anyShard, 0))
		}
		for _, m := range members {
			equal(t, "share of single records", len(offered(m)), 1)
		}
	})
}

func TestWhatALostMemberHeldGoesFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		c.Create(jobs)
		c.Put(jobs, bt.Records(0, 3, anyShard, 0)...)
		lost := c.Join(jobs)
		lost.Next()
		lost.Expect("1")
		late := lost.Next()
		lost.Drop()
		late.Ack()
		<-lost.Done
		is(t, lost.Err, context.Canceled)
		c.Put(jobs, bt.Record("3", anyShard, 0))
		c.Join(jobs).Expect("0 2 3")
	})
}

func TestASecondAckSettlesNothingElse(t *testing.T) {
	inBubble(t, "", func(t *testing.T, c *bt.Client) {
		c.Create(jobs)
		m := c.Join(jobs)
		c.Put(jobs, bt.Record("a", 0, 0))
		first := m.Next()
		first.Ack()
		c.Put(jobs, bt.Record("b", 0, 0))
		m.Next()
		first.Ack()
		equal(t, "waiting", c.Waiting(jobs), "b")
	})
}

func TestFetchStopsAtAboutAMebibyte(t *testing.T) {
	inBubble(t, "", func(t *testing.T, c *bt.Client) {
		c.Create(jobs)
		c.Put(jobs, bt.Records(0, 4, anyShard, 600_000)...)
		c.Join(jobs)
		synctest.Wait()
		equal(t, "left for the second member", fmt.Sprint(offered(c.Join(jobs))), "[2 3]")
	})
}

func TestChurnAcksEachRecordOnceAndInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		const batches, size = 150, 20
		c := bt.Open(t, url+"retention=0s")
		c.Create(billing)
		var work sync.WaitGroup
		work.Go(func() {
			for i := range batches {
				if err := c.Send(t.Context(), orders.Destination, bt.Spec, bt.Records(i*size, size, i%3-1, 50)); err != nil {
					t.Error(err)
				}
			}
		})
		var mu sync.Mutex
		acked, last, all := map[int]bool{}, map[int32]int{}, make(chan struct{})
		settle := func(d bt.Delivery) {
			mu.Lock()
			defer mu.Unlock()
			id, _ := strconv.Atoi(d.ID)
			if !d.Ack() {
				return
			}
			if acked[id] || d.Shard != anyShard && id < last[d.Shard] {
				t.Errorf("record %d came again, or after %d", id, last[d.Shard])
			}
			if acked[id], last[d.Shard] = true, id; len(acked) == batches*size {
				close(all)
			}
		}
		for worker := range 3 {
			work.Go(func() {
				for finished := false; !finished; {
					m := c.Join(billing)
					for i := 0; i < 30+17*worker && !finished; i++ {
						select {
						case d := <-m.Deliveries:
							settle(d)
						case <-all:
							finished = true
						}
					}
					m.Leave()
				}
			})
		}
		bt.Await(t, all, "all records")
		work.Wait()
		equal(t, "backlog", c.Stats(billing).Backlog, 0)
	})
}

func TestLiveSubscribersGetAllInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		c.Create(orders)
		c.Put(orders, bt.Record("before", 0, 0))
		first, second := c.Join(orders), c.Join(orders)
		c.Put(orders, bt.Record("a", 1, 0), bt.Record("b", anyShard, 0), bt.Record("c", 0, 0))
		first.Expect("a b c")
		second.Expect("a b c")
		first.Leave()
		equal(t, "subscribers", c.Stats(orders).Consumers, 1)
	})
}

func TestAListenerThatFallsBehindHearsOfTheGap(t *testing.T) {
	inbox := driver.Source{Destination: driver.Destination{Kind: driver.Reply, Name: "ferry.reply.x"}}
	for _, src := range []driver.Source{orders, inbox} {
		inBubble(t, "live_bytes=2500", func(t *testing.T, c *bt.Client) {
			c.Create(src)
			c.Put(src, bt.Record("to nobody", 0, 0))
			m := c.Join(src)
			c.Put(src, bt.Records(0, 10, 0, 1000)...)
			mustHearOfGap(t, m, "8 messages were dropped")
			equal(t, "kept", fmt.Sprint(offered(m)), "[8 9]")
		})
	}
}
