package remote

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

const (
	// A claim reads ahead by at most about so many bytes, and so many records unless they are acked quickly.
	// The claims of a member with many shards share memberBytes.
	claimRecords, claimBytes, memberBytes = 1024, 2 << 20, 16 << 20
	fetchBytes                            = 1 << 20
)

// credit is an amount of records, by their count and by their size.
type credit struct{ records, size int }

// claim is a [driver.Feed].
type claim struct {
	member  *member
	id      uint64
	revoked context.Context
	revoke  context.CancelFunc
	// acks is nil on a live source or an inbox.
	acks    *queuekit.Acks
	arrived chan struct{}
	// reach and size are how far the claim reads ahead, and owed is the part of that
	// which the server has not been given. They belong to Fetch.
	reach reach
	size  int
	owed  credit

	mu      sync.Mutex
	waiting []driver.Delivery
}

func newClaim(m *member, id uint64) *claim {
	c := &claim{member: m, id: id, arrived: make(chan struct{}, 1)}
	least := min(max(m.req.Window, 1), claimRecords)
	c.reach = reach{least: least, most: m.req.Reach, records: least}
	c.size = min(memberBytes/(m.req.Spec.Shards+1), claimBytes)
	c.owed = credit{least, c.size}
	c.revoked, c.revoke = context.WithCancel(context.Background())
	return c
}

// flow drops its error: that has ended the claim, and Consume reports it.
func (c *claim) flow(ctx context.Context, f *pb.Flow) {
	if ctx.Err() == nil {
		f.Claim = c.id
		_ = c.member.session.post(ctx, &pb.Request{Call: c.member.id, Kind: &pb.Request_Flow{Flow: f}})
	}
}

func (c *claim) add(batch *pb.Deliver) error {
	records, _, err := wire.DecodeRecords(batch.GetRecords(), math.MaxInt)
	if err != nil {
		return err
	}
	if len(records) != len(batch.GetReceipts()) {
		return errors.New("the server sent records and receipts that do not match")
	}
	c.mu.Lock()
	for i, r := range records {
		c.waiting = append(c.waiting, driver.Delivery{Record: r, Receipt: batch.Receipts[i]})
	}
	c.mu.Unlock()
	wire.Signal(c.arrived)
	return nil
}

func (c *claim) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	for ctx.Err() == nil {
		n := c.take(into)
		if 2*c.owed.records >= c.reach.records || 2*c.owed.size >= c.size {
			// What a shorter reach takes back comes off this credit, and the next.
			records := c.owed.records + c.reach.adjust(time.Now())
			c.flow(ctx, &pb.Flow{Records: uint32(max(records, 0)), Size: uint32(c.owed.size)})
			c.owed = credit{records: min(records, 0)}
		}
		if n > 0 || len(into) == 0 {
			return n, nil
		}
		select {
		case <-c.arrived:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

func (c *claim) take(into []driver.Delivery) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, size := 0, 0
	for ; n < len(into) && n < len(c.waiting) && size < fetchBytes; n++ {
		into[n] = c.waiting[n]
		size += into[n].Record.Size()
	}
	clear(c.waiting[:n])
	if n == len(c.waiting) {
		c.waiting = c.waiting[:0]
	} else {
		c.waiting = c.waiting[n:]
	}
	c.owed.records += n
	c.owed.size += size
	return n
}

func (c *claim) Ack(receipt uint64) {
	if c.acks != nil {
		c.acks.Ack(receipt)
	}
}
