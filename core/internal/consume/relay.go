package consume

import (
	"context"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
)

const plumbingWindow = 512

// A relay moves the records of a ladder on as they fall due. A destination's own
// consumers run it, so no service needs rights to another's messages, and those
// of one bus share it.
type relay struct {
	consumer *Consumer
	users    int
}

// relayFor keeps the destination's relay running for as long as c takes in
// messages, from the moment that its ladder exists.
func (c *Consumer) relayFor(to driver.Destination) {
	c.whenDeclared(names.Delay.Of(driver.Source{Destination: to}), func() {
		r := c.env.acquireRelay(to)
		<-c.intake.Done()
		if c.env.releaseRelay(to) {
			_ = r.Drain(c.work) // c reports the end of its own patience.
		}
	})
}

func (e *Env) acquireRelay(to driver.Destination) *Consumer {
	e.relaysMu.Lock()
	defer e.relaysMu.Unlock()
	if e.relays == nil {
		e.relays = map[driver.Destination]*relay{}
	}
	if e.relays[to] == nil {
		e.relays[to] = &relay{consumer: e.startRelay(to)}
	}
	e.relays[to].users++
	return e.relays[to].consumer
}

func (e *Env) releaseRelay(to driver.Destination) (last bool) {
	e.relaysMu.Lock()
	defer e.relaysMu.Unlock()
	r := e.relays[to]
	if r.users--; r.users == 0 {
		delete(e.relays, to)
	}
	return r.users == 0
}

func (e *Env) startRelay(to driver.Destination) *Consumer {
	c := newConsumer(e, plumbingFor(names.Delay.Of(driver.Source{Destination: to})))
	c.parts.Go((&lane{consumer: c, source: c.cfg.Source}).run)
	c.workers.Go(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for {
			it, err := c.take(context.Background())
			if err != nil {
				return
			}
			onward := *it.Record
			c.move(it, e.Outbound.Schedule(to, &onward, onward.Release), &onward, time.Time{})
		}
	})
	return c
}

func plumbingFor(src driver.Source) Config {
	return Config{Source: src, Window: plumbingWindow, Values: context.Background(), plumbing: true}
}
