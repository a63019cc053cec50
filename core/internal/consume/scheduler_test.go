package consume

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// simulation drives a scheduler at random against shards that behave as logs.
type simulation struct {
	*testing.T
	random  *rand.Rand
	sched   scheduler
	now     time.Time
	shards  []*shard
	running []*Item
}

type shard struct {
	lane    lane
	records []*driver.Record
	acked   []bool
	claim   *claim
	next    int
}

func (s *simulation) shardOf(it *Item) *shard {
	return s.shards[slices.IndexFunc(s.shards, func(sh *shard) bool { return &sh.lane == it.claim.lane })]
}

func (s *simulation) fetch(sh *shard) {
	if sh.claim == nil {
		sh.claim, sh.next = &claim{lane: &sh.lane, progress: progress{tails: map[string]*Item{}}}, 0
	}
	if sh.claim.draining || !s.sched.mayFetch(sh.claim) {
		return
	}
	for n := 1 + s.random.IntN(3); n > 0 && sh.next < len(sh.records); sh.next++ {
		if !sh.acked[sh.next] {
			s.sched.add(sh.claim, driver.Delivery{Record: sh.records[sh.next], Receipt: uint64(sh.next)}, func() time.Time { return s.now })
			n--
		}
	}
}

func (s *simulation) start() {
	it := s.sched.next()
	if it == nil {
		return
	}
	if it.Record.Due > s.now.UnixMilli() {
		s.Fatalf("%s runs early", it.Record.ID)
	}
	sh := s.shardOf(it)
	for i, earlier := range sh.records[:it.receipt] {
		if it.Record.Key != "" && earlier.Key == it.Record.Key && !sh.acked[i] {
			s.Fatalf("%s runs before %s of its key is acked", it.Record.ID, earlier.ID)
		}
	}
	s.running = append(s.running, it)
}

func (s *simulation) end(succeed bool) {
	if len(s.running) == 0 {
		return
	}
	i := s.random.IntN(len(s.running))
	it := s.running[i]
	s.running = slices.Delete(s.running, i, i+1)
	sh := s.shardOf(it)
	if !succeed {
		s.sched.retry(it, s.now.Add(time.Duration(1+s.random.IntN(20))*time.Millisecond))
		return
	}
	if !it.claim.closed {
		if sh.acked[it.receipt] {
			s.Fatalf("%s is acked twice", it.Record.ID)
		}
		sh.acked[it.receipt] = true
	}
	s.sched.finish(it)
}

func (s *simulation) revoke(sh *shard) {
	if sh.claim != nil && !sh.claim.draining {
		s.sched.drain(sh.claim, sh.claim.started, s.now)
	}
}

func (s *simulation) lose(sh *shard) {
	if sh.claim != nil {
		s.sched.close(sh.claim)
		for _, r := range s.sched.retries {
			if r.claim == sh.claim {
				s.Fatal("a retry keeps its closed claim alive")
			}
		}
		sh.claim = nil
	}
}

func (s *simulation) step(faults bool) {
	sh := s.shards[s.random.IntN(len(s.shards))]
	switch action := s.random.IntN(100); {
	case action < 25:
		s.fetch(sh)
	case action < 55:
		s.start()
	case action < 85:
		s.end(!faults || s.random.IntN(8) > 0)
	case action < 97:
		s.now = s.now.Add(5 * time.Millisecond)
		s.sched.tick(s.now)
	case action < 99:
		s.revoke(sh)
	case faults:
		s.lose(sh)
	}

	draining := false
	for _, sh := range s.shards {
		if sh.claim == nil || !sh.claim.draining {
			continue
		}
		if draining = true; sh.claim.items > 0 {
			continue
		}
		// With no retry in the way, a log's commit point covers all that was handled.
		if gap := slices.Index(sh.acked, false); !faults && gap >= 0 && slices.Contains(sh.acked[gap:], true) {
			s.Fatalf("a drain left a gap at %d: %v", gap, sh.acked)
		}
		s.lose(sh)
	}
	if !draining && s.sched.held > s.sched.window {
		s.Fatalf("%d items in a window of %d", s.sched.held, s.sched.window)
	}
}

func TestSchedulerProperties(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			s := &simulation{T: t, random: random, sched: scheduler{window: 1 + random.IntN(12)}, now: time.UnixMilli(1e6)}
			for range 1 + random.IntN(3) {
				sh := &shard{acked: make([]bool, 40)}
				for i := range sh.acked {
					r := &driver.Record{ID: strconv.Itoa(i), Key: []string{"", "a", "a", "b", "c"}[random.IntN(5)]}
					if r.Key == "" && random.IntN(3) == 0 {
						r.Due = s.now.UnixMilli() + random.Int64N(200)
					}
					sh.records = append(sh.records, r)
				}
				s.shards = append(s.shards, sh)
			}
			unfinished := func(sh *shard) bool { return slices.Contains(sh.acked, false) }
			for steps := 0; slices.ContainsFunc(s.shards, unfinished); steps++ {
				if steps > 100_000 {
					t.Fatal("no progress")
				}
				s.step(seed%2 == 0)
			}
			for _, sh := range s.shards {
				s.lose(sh)
			}
			if left := s.sched; left.held != 0 || left.queued != 0 || left.bytes != 0 || len(left.timed) != 0 || !left.ready.empty() {
				t.Errorf("left over: %+v", left)
			}
		})
	}
}
