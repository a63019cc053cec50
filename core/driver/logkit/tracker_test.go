package logkit

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// TestOwnersInTurn reads a log with gaps through a series of owners that ack in
// any order. Nothing may be lost, and with room for the acks nothing may repeat.
func TestOwnersInTurn(t *testing.T) {
	const roomy = 1 << 16
	for seed := range uint64(600) {
		rng := rand.New(rand.NewPCG(seed, 0))
		limit := []int{0, 12, 30, roomy}[seed%4]
		var log []int64
		for at := int64(seed % 3 << 33); len(log) < 300; at++ {
			if rng.IntN(5) == 0 {
				at += rng.Int64N(200)
			}
			log = append(log, at)
		}
		acked := map[int64]bool{}
		checkpoint := Checkpoint{Offset: log[0]}
		for len(acked) < len(log) {
			tracker := NewTracker(checkpoint)
			read, _ := slices.BinarySearch(log, checkpoint.Offset)
			var held []int64
			for range rng.IntN(500) {
				if read < len(log) && rng.IntN(5) < 3 {
					offset := log[read]
					read++
					switch handed := tracker.Deliver(offset); {
					case !handed && !acked[offset]:
						t.Fatalf("seed %d: lost %d", seed, offset)
					case handed && acked[offset] && limit == roomy:
						t.Fatalf("seed %d: repeated %d", seed, offset)
					case handed:
						held = append(held, offset)
					}
					if tracker.Deliver(offset) {
						t.Fatalf("seed %d: %d handed out twice", seed, offset)
					}
				} else if len(held) > 0 {
					i := rng.IntN(len(held))
					if !tracker.Ack(held[i]) || tracker.Ack(held[i]) {
						t.Fatalf("seed %d: exactly the first ack of %d must count", seed, held[i])
					}
					acked[held[i]] = true
					held = slices.Delete(held, i, i+1)
				}
				if tracker.Unacked() != len(held) || len(held) > 0 && tracker.Point() != held[0] {
					t.Fatalf("seed %d: point %d with %d unacked, holding %v", seed, tracker.Point(), tracker.Unacked(), held)
				}
			}
			next := tracker.Checkpoint(limit)
			if len(next.Acked) > limit || next.Offset < checkpoint.Offset {
				t.Fatalf("seed %d: %+v after %+v, with limit %d", seed, next, checkpoint, limit)
			}
			for _, offset := range log {
				if offset < next.Offset && !acked[offset] {
					t.Fatalf("seed %d: committed %d past unacked %d", seed, next.Offset, offset)
				}
			}
			checkpoint = next
		}
	}
}

func TestOneStuckRecordCostsNoMemory(t *testing.T) {
	const n = 200_000
	tracker := NewTracker(Checkpoint{})
	tracker.Deliver(0)
	for offset := int64(2); offset <= 2*n; offset += 2 {
		tracker.Deliver(offset)
		tracker.Ack(offset)
	}
	c := tracker.Checkpoint(4096)
	if cap(tracker.slots) > 256 || c.Offset != 0 || len(c.Acked) > 20 || c.SettledAhead() != 2*n {
		t.Fatalf("%d slots, checkpoint %+v", cap(tracker.slots), c)
	}
	tracker.Ack(0)
	tracker.SkipTo(2*n + 5)
	if c := tracker.Checkpoint(4096); c != (Checkpoint{Offset: 2*n + 5}) {
		t.Fatalf("checkpoint %+v", c)
	}
}

func TestAckedFormat(t *testing.T) {
	tracker := NewTracker(Checkpoint{Offset: 5})
	for offset := range int64(4) {
		tracker.Deliver(5 + offset)
	}
	tracker.Ack(6)
	tracker.Ack(7)
	c := tracker.Checkpoint(100)
	if c != (Checkpoint{5, "ferry1:BQEC"}) {
		t.Fatalf("checkpoint %+v", c)
	}
	for _, foreign := range []Checkpoint{{4, c.Acked}, {5, "ferry2:BQEC"}, {5, "BQEC"}, {5, "ferry1:BQE"}} {
		if n := foreign.SettledAhead(); n != 0 {
			t.Errorf("%+v settles %d offsets", foreign, n)
		}
	}
}

func FuzzCheckpoint(f *testing.F) {
	f.Add(int64(5), "ferry1:BQEC")
	f.Add(int64(0), "ferry1:AP__________fwE")
	f.Fuzz(func(t *testing.T, offset int64, acked string) {
		c := Checkpoint{offset, acked}
		again := NewTracker(c).Checkpoint(len(acked))
		if again.Offset != offset || !slices.Equal(decodeAcked(again), decodeAcked(c)) {
			t.Fatalf("%+v became %+v", c, again)
		}
	})
}
