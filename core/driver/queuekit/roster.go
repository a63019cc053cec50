package queuekit

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"
)

// roster is one member's view of who is present.
type roster struct {
	self      string
	lastHeard map[string]time.Time // the others
}

func newRoster(self string) *roster {
	return &roster{self: self, lastHeard: map[string]time.Time{}}
}

// hear takes in another member's note, and reports whether the members changed.
func (r *roster) hear(n note, now time.Time) bool {
	before := len(r.lastHeard)
	if n.kind == goodbye {
		delete(r.lastHeard, n.member)
	} else {
		r.lastHeard[n.member] = now
	}
	return len(r.lastHeard) != before
}

// expire forgets silent members, and reports whether there were any.
func (r *roster) expire(now time.Time) bool {
	before := len(r.lastHeard)
	maps.DeleteFunc(r.lastHeard, func(_ string, at time.Time) bool { return now.Sub(at) >= silenceLimit })
	return len(r.lastHeard) != before
}

// share returns the shards that fall to this member.
func (r *roster) share(shards int) []int {
	var mine []int
	for shard, owner := range assign(append(slices.Collect(maps.Keys(r.lastHeard)), r.self), shards) {
		if owner == r.self {
			mine = append(mine, shard)
		}
	}
	return mine
}

// assign names the owner of each shard, whatever the order of members. It is
// rendezvous hashing with capped loads: they differ by at most one, and most
// shards stay put when a member comes or goes.
func assign(members []string, shards int) []string {
	type bid struct {
		score  uint64
		member string
		shard  int
	}
	bids := make([]bid, 0, len(members)*shards)
	for _, member := range members {
		for shard := range shards {
			sum := sha256.Sum256(binary.BigEndian.AppendUint32([]byte(member), uint32(shard)))
			bids = append(bids, bid{binary.BigEndian.Uint64(sum[:]), member, shard})
		}
	}
	slices.SortFunc(bids, func(a, b bid) int {
		return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.member, b.member), cmp.Compare(a.shard, b.shard))
	})

	owners, load := make([]string, shards), map[string]int{}
	even, spare := shards/len(members), shards%len(members)
	for _, b := range bids {
		if owners[b.shard] != "" || load[b.member] > even || load[b.member] == even && spare == 0 {
			continue
		}
		if load[b.member] == even {
			spare--
		}
		owners[b.shard] = b.member
		load[b.member]++
	}
	return owners
}
