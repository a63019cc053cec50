// Package workload is what the processes of a chaos run do: publish, consume and call.
package workload

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/integration/chaos/history"
)

const (
	// Publishers is how many publish at once. Publishers whose numbers differ by a
	// multiple of it share their keys, so one must end before the next starts.
	Publishers = 2

	keysEach = 500
	shards   = 4
	attempts = 3
)

var (
	orders   = core.Topic("orders")
	payments = core.Queue("payments")
	echoes   = core.Queue("echoes")

	sources = [...]core.Source{history.Billing: orders.Group("billing"), history.Audit: orders.Group("audit"), history.Payments: payments}
)

// The lanes of a group, after one for each shard.
const (
	laneUnkeyed = shards + iota
	laneRetried
	laneDelayed
	groupLanes
)

// Lanes returns how many lanes work when the given number of publishers run:
// those of two groups, the payments, and each publisher's two destinations and calls.
func Lanes(publishers int) int { return 2*groupLanes + 1 + 3*publishers }

// A fate is what handlers do with a message.
type fate uint8

const (
	succeeds fate = iota
	failsOnce
	panicsOnce
	failsAlways
	failsPermanently
)

// A publisher starts with the payments' rare paths, whose queues are made on first use.
const (
	firstRetry = iota + 1
	firstDelay
)

// Unopened counts those paths that no message has taken yet.
func Unopened(events []history.Event) int {
	left := map[uint32]bool{firstRetry: true, firstDelay: true}
	for _, e := range events {
		if e.Kind == history.Handled && e.Source == history.Payments {
			delete(left, e.ID.Sequence)
		}
	}
	return len(left)
}

// A plan is all that the seed decides about one message.
type plan struct {
	id    history.ID
	to    history.Source
	key   uint16
	delay time.Duration
	fate  fate
	body  []byte
}

func planOf(seed uint64, id history.ID) plan {
	random := rand.New(rand.NewPCG(seed, uint64(id.Number())))
	p := plan{id: id}
	if random.IntN(100) == 0 {
		p.to = history.Payments
	}
	if random.IntN(4) > 0 {
		p.key = 1 + id.Publisher%Publishers*keysEach + uint16(random.IntN(keysEach))
	}
	switch n := random.IntN(1000); {
	case n < 18:
		p.delay = time.Duration(100+random.IntN(1900)) * time.Millisecond
	case n < 20:
		p.delay = time.Duration(2000+random.IntN(8000)) * time.Millisecond
	}
	switch n := random.IntN(1000); {
	case n < 20:
		p.fate = failsOnce
	case n < 23:
		p.fate = panicsOnce + fate(n-20)
	}
	switch id.Sequence {
	case firstRetry:
		p = plan{id: id, to: history.Payments, fate: failsOnce}
	case firstDelay:
		p = plan{id: id, to: history.Payments, delay: 2 * time.Second}
	}
	p.body = binary.BigEndian.AppendUint16(make([]byte, 0, 134), id.Publisher)
	p.body = binary.BigEndian.AppendUint32(p.body, id.Sequence)
	for range 4 + random.IntN(13) {
		p.body = binary.BigEndian.AppendUint64(p.body, random.Uint64())
	}
	return p
}

// idOf returns the ID at the start of a body, or zero.
func idOf(body []byte) history.ID {
	if len(body) < 6 {
		return history.ID{}
	}
	return history.ID{Publisher: binary.BigEndian.Uint16(body), Sequence: binary.BigEndian.Uint32(body[2:])}
}

func (p plan) keyText() string {
	if p.key == 0 {
		return ""
	}
	return "key-" + strconv.Itoa(int(p.key))
}

func (p plan) lane() uint8 {
	switch {
	case p.to == history.Payments:
		return 0
	case p.delay > 0:
		return laneDelayed
	case p.key != 0:
		return uint8(driver.ShardOf(p.keyText(), shards))
	case p.fate != succeeds:
		return laneRetried
	}
	return laneUnkeyed
}
