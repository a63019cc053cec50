package queuekit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func someMembers(rng *rand.Rand, n int) []string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf("%016x", rng.Uint64())
	}
	return members
}

func TestAssignIsCompleteEvenAndAgreed(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 1))
		members, shards := someMembers(rng, 1+rng.IntN(12)), rng.IntN(40)
		owners := assign(members, shards)

		load := map[string]int{}
		for _, m := range members {
			load[m] = 0
		}
		for _, owner := range owners {
			load[owner]++
		}
		loads := slices.Collect(maps.Values(load))
		if len(owners) != shards || len(load) != len(members) || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("seed %d: %d shards over %d members gave %v", seed, shards, len(members), load)
		}
		rng.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		if !slices.Equal(owners, assign(members, shards)) {
			t.Fatalf("seed %d: the order of members changed the owners", seed)
		}
	}
}

func TestAJoinMovesFewShards(t *testing.T) {
	const shards, members, rounds = 64, 7, 100
	moved := 0
	for seed := range uint64(rounds) {
		all := someMembers(rand.New(rand.NewPCG(seed, 2)), members+1)
		after := assign(all, shards)
		for shard, owner := range assign(all[:members], shards) {
			if after[shard] != owner {
				moved++
			}
		}
	}
	if least := rounds * shards / (members + 1); moved > 2*least {
		t.Errorf("%d shards moved, where %d had to", moved, least)
	}
}

// Whoever is deaf or mute, no shard is left without a member that wants it.
func TestEveryShardIsWantedWhateverPresenceLoses(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 3))
		members, shards := someMembers(rng, 1+rng.IntN(8)), 1+rng.IntN(16)
		audible := slices.DeleteFunc(slices.Clone(members), func(string) bool { return rng.IntN(3) == 0 })
		wanted := map[int]bool{}
		for _, self := range members {
			r, deaf := newRoster(self), rng.IntN(5) == 0
			for _, other := range audible {
				if other != self && !deaf {
					r.hear(note{beat, other}, time.Time{})
				}
			}
			for _, shard := range r.share(shards) {
				wanted[shard] = true
			}
		}
		if len(wanted) != shards {
			t.Fatalf("seed %d: of %d shards only %v are wanted", seed, shards, wanted)
		}
	}
}

func TestRosterFollowsNotesAndSilence(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 4))
		others, r, now := someMembers(rng, 4), newRoster("self"), time.Unix(0, 0)
		deadlines := map[string]time.Time{}
		for range 200 {
			now = now.Add(time.Duration(rng.Int64N(int64(time.Second))))
			var changed bool
			before := len(deadlines)
			switch n := (note{[]byte{hello, beat, goodbye, 0}[rng.IntN(4)], others[rng.IntN(len(others))]}); n.kind {
			case 0:
				maps.DeleteFunc(deadlines, func(_ string, at time.Time) bool { return !at.After(now) })
				changed = r.expire(now)
			case goodbye:
				delete(deadlines, n.member)
				changed = r.hear(n, now)
			default:
				deadlines[n.member] = now.Add(silenceLimit)
				changed = r.hear(n, now)
			}
			got, want := slices.Sorted(maps.Keys(r.lastHeard)), slices.Sorted(maps.Keys(deadlines))
			if !slices.Equal(got, want) || changed != (before != len(want)) {
				t.Fatalf("seed %d: members %v (changed: %v), want %v", seed, got, changed, want)
			}
		}
	}
}

func FuzzDecodeNote(f *testing.F) {
	f.Add(note{hello, "member"}.encode())
	f.Add([]byte{goodbye})
	f.Fuzz(func(t *testing.T, raw []byte) {
		if n, ok := decodeNote(raw); ok && (n.member == "" || !slices.Equal(n.encode(), raw)) {
			t.Errorf("%q decoded as %+v", raw, n)
		}
	})
}
