// Package consume is the receiving half of the engine. A message goes from a
// lane (lane.go) through a claim (claim.go) into the scheduler, is taken by a
// worker or a caller (take.go), and is settled (settle.go).
package consume

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/outbound"
	"github.com/ferry/ferry/core/internal/topology"
)

// Env is what the consumers of one bus share.
type Env struct {
	Driver   driver.Driver
	Topology *topology.Topology
	Outbound *outbound.Pool
	Log      *slog.Logger

	relaysMu sync.Mutex
	relays   map[driver.Destination]*relay
}

// Config is the settings of one consumer.
type Config struct {
	Source     driver.Source
	Priorities bool
	Wish       topology.Wish
	// Window and Reach are those of [driver.Membership].
	Window, Reach int
	// MaxFailures is when a message is dead-lettered. 0 means never.
	MaxFailures int
	Backoff     func(failures int) time.Duration
	OnGap       func(error)
	// Values carries what the items' contexts hold.
	Values context.Context

	// plumbing marks the engine's own consumers, which only move records.
	plumbing bool
}

// Stats count what a consumer has done.
type Stats struct {
	// Acked messages were handled.
	Acked int64
	// Retried counts failures and postponements that lead to a redelivery.
	Retried int64
	// DeadLettered includes the expired messages that were.
	DeadLettered int64
	// Filtered messages did not match the subjects or the selector.
	Filtered int64
	// Expired messages were dead-lettered or dropped unhandled.
	Expired int64
	// Dropped messages were expired requests, or live and expired or failed.
	Dropped int64
	// Held messages are fetched, due, and not yet settled.
	Held int64
}

// Consumer is one member of one source.
type Consumer struct {
	env  *Env
	cfg  Config
	log  *slog.Logger
	role names.Role

	// A consumer ends in up to three steps: intake stops, then work is
	// cancelled, then the connection is dropped.
	intake, work, link             context.Context
	stopIntake, stopWork, stopLink context.CancelFunc
	parts, workers                 sync.WaitGroup
	stopping                       sync.Once
	left, done                     chan struct{}

	mu      sync.Mutex
	sched   scheduler
	stats   Stats
	timer   *time.Timer
	timerAt time.Time
	lanes   []*lane
	claims  map[*claim]struct{}
	starved []*claim
	unwatch []func()
	address string
	takers
	paused bool
	// stopped refuses new parts, and releasing does not wait for the taker.
	stopped, releasing bool
}

func newConsumer(env *Env, cfg Config) *Consumer {
	c := &Consumer{
		env: env, cfg: cfg, log: env.Log.With("source", names.Format(cfg.Source)),
		left: make(chan struct{}), done: make(chan struct{}),
		sched: scheduler{window: cfg.Window}, claims: map[*claim]struct{}{},
		takers: takers{wake: make(chan struct{}, 1)},
	}
	c.role, _ = names.RoleOf(cfg.Source.Destination)
	c.link, c.stopLink = context.WithCancel(context.Background())
	c.work, c.stopWork = context.WithCancel(cfg.Values)
	c.intake, c.stopIntake = context.WithCancel(c.link)
	return c
}

// spawn runs a part of the consumer, unless it is stopping. c.mu must be held.
func (c *Consumer) spawn(part func()) {
	if !c.stopped {
		c.parts.Go(part)
	}
}

// Drain stops intake, waits for the work in hand, and leaves. When ctx ends it
// cancels that work.
func (c *Consumer) Drain(ctx context.Context) error {
	c.stop(false)
	return c.await(ctx)
}

// Close is Drain, but gives back at once what the taker has not settled.
func (c *Consumer) Close(ctx context.Context) error {
	c.stop(true)
	return c.await(ctx)
}

// Left is closed when the consumer has left. Cancelled workers may still run.
func (c *Consumer) Left() <-chan struct{} { return c.left }

func (c *Consumer) stop(release bool) {
	c.stopIntake()
	c.mu.Lock()
	c.stopped, c.releasing = true, c.releasing || release
	for cl := range c.claims {
		c.drainClaim(cl)
	}
	if release {
		c.endTakers()
	}
	unwatch := c.unwatch
	c.unwatch = nil
	c.mu.Unlock()

	for _, stop := range unwatch {
		stop()
	}
	c.stopping.Do(func() { go c.finish() })
}

func (c *Consumer) finish() {
	c.parts.Wait()
	c.mu.Lock()
	c.endTakers()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	c.stopWork()
	c.stopLink()
	close(c.left)
	c.workers.Wait()
	close(c.done)
}

// flushGrace lets the acks of finished work out after a deadline has passed.
const flushGrace = 250 * time.Millisecond

func (c *Consumer) await(ctx context.Context) error {
	select {
	case <-c.done:
		return nil
	default:
	}
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
	}
	c.stopWork()
	grace := time.NewTimer(flushGrace)
	defer grace.Stop()
	select {
	case <-c.done:
	case <-grace.C:
	}
	c.stopLink()
	<-c.left
	return ctx.Err()
}

// SetPaused stops or resumes handing out items.
func (c *Consumer) SetPaused(paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused = paused
	c.advance(nil)
}

// Health returns why the consumer cannot receive, or nil.
func (c *Consumer) Health() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return outbound.ErrClosed
	}
	var errs []error
	for _, l := range c.lanes {
		errs = append(errs, l.trouble)
	}
	return errors.Join(errs...)
}

// Stats returns the counts so far.
func (c *Consumer) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Held = int64(c.sched.held + c.sched.queued)
	return stats
}

// Address returns an inbox's reply address.
func (c *Consumer) Address() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.address
}

// advance wakes whoever a change of the scheduler's state concerns. changed is
// the claim whose item caused it, if any. c.mu must be held.
func (c *Consumer) advance(changed *claim) {
	c.wakeTaker()
	if c.sched.heldUp {
		c.interruptBatch()
	}
	if changed != nil && changed.draining {
		changed.signal()
	}
	if len(c.starved) > 0 && (changed == nil || changed.urgent || c.sched.hasRoom()) {
		c.feedStarved()
	}
	if len(c.sched.timed) > 0 {
		c.armTimer(c.sched.timed[0].due)
	}
}

func (c *Consumer) armTimer(at time.Time) {
	switch {
	case c.timer == nil:
		c.timer = time.AfterFunc(time.Until(at), c.tick)
	case !at.Equal(c.timerAt):
		c.timer.Reset(time.Until(at))
	}
	c.timerAt = at
}

func (c *Consumer) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timerAt = time.Time{}
	c.sched.tick(time.Now())
	c.advance(nil)
}
