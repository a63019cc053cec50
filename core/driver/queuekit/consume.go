package queuekit

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// maxOpening bounds how many consumers one member opens at once.
const maxOpening = 8

// Consume implements [driver.Driver.Consume]. It closes link before it returns.
func Consume(ctx context.Context, link Link, req driver.Membership, member driver.Member, log *slog.Logger) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer link.Close(ctx)

	s := &session{
		link: link, req: req, member: member, fail: fail,
		shards:  req.Spec.Shards,
		shared:  req.Spec.Shared,
		roster:  newRoster(rand.Text()),
		lanes:   map[int]*lane{},
		opening: make(chan struct{}, maxOpening),
		opened:  make(chan *lane),
		ended:   make(chan *lane),
		ready:   make(chan struct{}),
	}
	if req.Source.Attached || !req.Source.Durable() {
		s.shards, s.shared = 0, true
	}

	var background sync.WaitGroup
	defer background.Wait()
	// With one shard there is nothing to divide: the broker picks its reader.
	if s.shards > 1 {
		switch err := link.Listen(ctx); {
		case errors.Is(err, driver.ErrRefused):
			log.Warn("ferry: members cannot find each other, so the first takes every shard", "source", req.Source.Name, "error", err)
		case err != nil:
			return err
		default:
			present, leave := context.WithCancel(ctx)
			defer leave()
			s.presence = newPresence(link, s.roster.self, log)
			background.Go(func() { s.presence.speak(present, req.Stop) })
			background.Go(func() { s.presence.listen(present, fail) })
		}
	}
	s.run(ctx)
	s.presence.awaitGoodbye(ctx)
	return context.Cause(ctx)
}

// session is one membership. Only run's goroutine touches roster and lanes.
type session struct {
	link   Link
	req    driver.Membership
	member driver.Member
	fail   context.CancelCauseFunc

	shards   int
	shared   bool
	roster   *roster
	presence *presence // nil if unused
	lanes    map[int]*lane

	opening       chan struct{} // a semaphore
	opened, ended chan *lane
	ready         chan struct{}
}

// run returns once the member is leaving, or has failed, and holds no queue.
func (s *session) run(ctx context.Context) {
	var heard <-chan note
	var ticks <-chan time.Time
	if s.presence != nil {
		ticker := time.NewTicker(heartbeatInterval / 2)
		defer ticker.Stop()
		heard, ticks = s.presence.heard, ticker.C
	}
	unopened := map[*lane]bool{}
	start := func(shard int) {
		l := newLane(shard)
		s.lanes[shard], unopened[l] = l, true
		go func() {
			if err := s.work(ctx, l); err != nil {
				s.fail(err)
			}
			s.ended <- l
		}()
	}
	wanted := map[int]bool{}
	divide := func() {
		clear(wanted)
		if s.shared {
			wanted[driver.AnyShard] = true
		}
		for _, shard := range s.roster.share(s.shards) {
			wanted[shard] = true
		}
		for shard, l := range s.lanes {
			if !wanted[shard] {
				l.revoke()
			}
		}
		for shard := range wanted {
			if s.lanes[shard] == nil {
				start(shard)
			}
		}
	}
	staying := func() bool { return ctx.Err() == nil && !isClosed(s.req.Stop) }

	divide()
	for staying() {
		if len(unopened) == 0 && !isClosed(s.ready) {
			s.member.Ready(s.link.ReplyAddress())
			close(s.ready)
		}
		select {
		case <-ctx.Done():
		case <-s.req.Stop:
		case l := <-s.opened:
			delete(unopened, l)
		case l := <-s.ended:
			delete(unopened, l)
			delete(s.lanes, l.shard)
			if wanted[l.shard] && staying() {
				start(l.shard)
			}
		case n := <-heard:
			if s.roster.hear(n, time.Now()) {
				divide()
			}
		case <-ticks:
			if s.roster.expire(time.Now()) {
				divide()
			}
		}
	}
	for len(s.lanes) > 0 {
		select {
		case <-s.opened:
		case <-heard:
		case l := <-s.ended:
			delete(s.lanes, l.shard)
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
