package rocketmq

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

func TestQueuesAreDealtInEvenRuns(t *testing.T) {
	for _, want := range []string{"a", "ab", "abc", "aabc", "aabbc", "aabbcc", "aaabbcc"} {
		got := ""
		for queue := range len(want) {
			got += assignee(queue, len(want), []string{"a", "b", "c"})
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// A holder works until a lease after it sent its last confirmed pulse. Whatever
// the delays, no watcher may bury it sooner, and each must bury it in the end.
func TestNobodyIsBuriedAlive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lease := time.Duration(rapid.IntRange(1000, 50_000).Draw(t, "lease")) * time.Millisecond
		holder, r, q := newMemberID(lease), newRoster("t", newMemberID(time.Second)), remoting.Queue{}
		now, beat := time.Unix(0, 0), int64(0)
		worksUntil := now.Add(lease)
		pass := func() { now = now.Add(time.Duration(rapid.Int64Range(0, int64(lease)/2).Draw(t, "delay"))) }
		for range 30 {
			asked := now
			pass()
			seen := holder.pulse(beat)
			if sent := now; rapid.Bool().Draw(t, "renews") {
				if pass(); now.Before(worksUntil) {
					beat, worksUntil = beat+1, sent.Add(lease)
				}
			}
			pass()
			if r.observe(q, seen, asked, now) && now.Before(worksUntil) {
				t.Fatalf("buried %v early", worksUntil.Sub(now))
			}
		}
		r.observe(q, holder.pulse(beat), now, now)
		now = now.Add(lease + leaseUnit)
		if !r.observe(q, holder.pulse(beat), now, now) || len(r.trusted([]string{holder.client("t")}, now)) != 1 {
			t.Fatal("it was never buried")
		}
	})
}

func TestIdleMemberIsPassedOver(t *testing.T) {
	idle, q, now := newMemberID(time.Second), remoting.Queue{}, time.Unix(0, 0)
	for client, passedOver := range map[string]bool{idle.client("t"): true, "10.0.0.1@plain": false} {
		r := newRoster("t", newMemberID(time.Second))
		trusted := func(at time.Time) bool { return slices.Contains(r.trusted([]string{client}, at), client) }
		r.observe(q, 0, now, now)
		r.expect(q, client, now)
		if r.expect(q, client, now.Add(time.Second)); !trusted(now) {
			t.Errorf("%s was given no time", client)
		}
		if r.expect(q, client, now.Add(3*time.Second)); trusted(now) == passedOver || len(r.gone) > 0 {
			t.Errorf("%s: trusted %v, gone %q", client, trusted(now), r.gone)
		}
		if r.observe(q, idle.pulse(1), now, now); !trusted(now) {
			t.Errorf("%s showed a pulse and is still passed over", client)
		}
	}
}
