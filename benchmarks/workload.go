package main

import (
	"cmp"
	"context"
	"errors"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/benchmarks/internal/report"
)

const (
	slowConcurrency = 64
	// flowWindow is about how far publishers may run ahead of handlers.
	flowWindow = 8192
	fillBatch  = 500
)

// A workload measures one round of about the given length.
type workload struct {
	round     func(*entrant, time.Duration) report.Round
	byLatency bool
	// alone disconnects an entrant after each round, for those that would disturb the others while idle.
	alone bool
}

// publishing measures confirmed publishes. The messages are read back afterwards.
func publishing(callers, batch int) workload {
	return workload{round: func(e *entrant, d time.Duration) report.Round {
		fresh := e.connect()
		s, c := e.session, e.client
		publish := func(int) error { return c.publish.send(s.sent.take(batch), batch) }
		if fresh {
			e.check = func() {
				if e.bulk != nil {
					e.client = e.bulk(e.session)
				}
				e.client.consume(e.arrived.add)
				e.awaitAll()
			}
			e.repeat(callers, 0, publish)
		}
		m := e.startMeter()
		e.repeat(callers, d, publish)
		return m.stop(e.client.publish, batch)
	}}
}

// flowing measures publishing and handling together, until the last message is handled.
func flowing(callers, batch int) workload {
	return workload{alone: true, round: func(e *entrant, d time.Duration) report.Round {
		m := e.flow(callers, batch, d)
		e.awaitAll()
		return m.stop(e.client.publish, batch)
	}}
}

// flowingSteadily is flowing for a handler that waits for its last batch to
// fill. It counts what is handled by the time that the publisher stops.
func flowingSteadily(callers int) workload {
	return workload{alone: true, round: func(e *entrant, d time.Duration) report.Round {
		r := e.flow(callers, 1, d).stop(e.client.publish, 1)
		r.Messages = max(r.Messages-(e.sent.count()-e.arrived.count()), 1)
		e.awaitAll()
		return r
	}}
}

func (e *entrant) flow(callers, batch int, d time.Duration) meter {
	e.listen(batch, func(arrived *tally) func([]byte) { return arrived.add })
	window := cmp.Or(e.shape.window, flowWindow)
	s, c, m := e.session, e.client, e.startMeter()
	s.repeat(callers, d, func(int) error {
		first := s.sent.take(batch)
		// Looking only now and then keeps the counter in the handlers' cache.
		for first%(window/32) < batch && first-s.arrived.count() > window && s.ctx.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
		return c.publish.send(first, batch)
	})
	return m
}

// listen connects, and sees a first batch through, so that start-up is not measured.
func (e *entrant) listen(batch int, handler func(*tally) func([]byte)) {
	if e.connect() {
		e.client.consume(handler(e.arrived))
		check(e.client.publish.send(e.sent.take(batch), batch))
		e.awaitAll()
	}
}

// draining measures a backlog from its first delivery to its last, which leaves
// out connecting and joining. Each entrant gets as much as it drains in a round.
func draining() workload {
	return workload{round: func(e *entrant, d time.Duration) report.Round {
		const least, most, growth = 300, 1_000_000, 25
		for tries := 1; ; tries++ {
			sized := e.backlog > 0 && tries == 1
			n := max(e.backlog, least)
			r := e.drain(n, 8*d)
			e.backlog = min(int(r.Rate()*d.Seconds())+1, n*growth, most)
			if sized || e.backlog < n*growth || tries == 3 {
				return r
			}
		}
	}}
}

// drain fills a new destination with n messages, or as many as fillTime allows, and empties it.
func (e *entrant) drain(n int, fillTime time.Duration) report.Round {
	name := newName()
	pprof.Do(e.ctx, pprof.Labels("phase", "fill"), func(context.Context) {
		e.session = newSession(e.ctx, e.url, e.shape, name)
		s := e.session
		s.filling = true
		publish := e.bulkOpener()(s).publish
		check(publish.send(e.sent.take(1), 1))
		e.repeat(2, fillTime, func(int) error {
			size := min(fillBatch, n-s.sent.count())
			if size <= 0 {
				return errEnough
			}
			return publish.send(s.sent.take(size), size)
		})
		n = e.sent.count()
		e.leave()
	})
	e.session = newSession(e.ctx, e.url, e.shape, name)
	defer e.leave()
	c, arrived, slow := e.open(e.session), e.arrived, e.slow
	m := e.startMeter()
	e.sent.take(n)
	var subscribed sync.WaitGroup
	subscribed.Add(1)
	release := sync.OnceFunc(subscribed.Done)
	defer release()
	c.consume(func(body []byte) {
		subscribed.Wait() // A peer with many subscriptions gets to open them all.
		if slow {
			time.Sleep(time.Millisecond)
		}
		arrived.add(body)
	})
	release()
	e.awaitAll()
	m.began = *arrived.first.Load()
	return m.stop(sender{}, 0)
}

// requesting measures calls, each of which checks its reply.
func requesting(callers int) workload {
	return workload{round: func(e *entrant, d time.Duration) report.Round {
		fresh := e.connect()
		s, c := e.session, e.client
		if fresh {
			s.repeat(callers, 0, func(int) error { return c.call.send(s.sent.take(1), 1) })
		}
		latencies := make([][]float64, callers)
		m := e.startMeter()
		e.repeat(callers, d, func(caller int) error {
			began := time.Now()
			err := c.call.send(s.sent.take(1), 1)
			latencies[caller] = append(latencies[caller], microsSince(began))
			return err
		})
		return withLatencies(m.stop(e.client.call, 1), slices.Concat(latencies...))
	}}
}

// pacing publishes 1,000 messages a second, whether or not the earlier ones are
// confirmed, and times each to its handler. Its rounds are longer, to have a tail.
func pacing() workload {
	return workload{byLatency: true, round: func(e *entrant, d time.Duration) report.Round {
		watch := &e.stopwatch
		e.listen(1, func(arrived *tally) func([]byte) {
			return func(body []byte) {
				watch.stop(seqOf(body))
				arrived.add(body)
			}
		})
		s, c, m := e.session, e.client, e.startMeter()
		var wg sync.WaitGroup
		for i := range max(int(2*d/time.Millisecond), 1) {
			time.Sleep(time.Until(m.began.Add(time.Duration(i) * time.Millisecond)))
			seq := e.sent.take(1)
			watch.start(seq)
			wg.Go(func() { s.failIf(c.publish.send(seq, 1)) })
		}
		e.awaitAll()
		e.join(&wg, 0)
		return withLatencies(m.stop(e.client.publish, 1), watch.take())
	}}
}

// starting times a first message, from before Open to its handler.
func starting() workload {
	return workload{alone: true, round: func(e *entrant, _ time.Duration) report.Round {
		m := meter{mallocs: mallocs(), cpu: cpuTime(), began: time.Now()}
		e.listen(1, func(arrived *tally) func([]byte) { return arrived.add })
		m.session = e.session
		r := m.stop(sender{}, 0)
		return withLatencies(r, []float64{r.Seconds * 1e6})
	}}
}

// idling measures a subscriber that waits. Its rounds have no messages, and are
// longer, to include what happens only now and then.
func idling() workload {
	return workload{alone: true, round: func(e *entrant, d time.Duration) report.Round {
		e.listen(1, func(arrived *tally) func([]byte) { return arrived.add })
		time.Sleep(d) // The first message's ack is still under way.
		m := e.startMeter()
		time.Sleep(4 * d)
		return m.stop(sender{}, 0)
	}}
}

func (s *session) awaitAll() { check(s.arrived.await(s.ctx, s.sent.count())) }

// errEnough ends a caller of repeat early.
var errEnough = errors.New("enough")

// repeat has each of the callers run step once, and again until d has passed.
func (s *session) repeat(callers int, d time.Duration, step func(caller int) error) {
	var over atomic.Bool
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	defer over.Store(true) // After a failure, the other callers stop too.
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			err := step(caller)
			for err == nil && !over.Load() {
				err = step(caller)
			}
			if !errors.Is(err, errEnough) {
				s.failIf(err)
			}
		})
	}
	s.join(&wg, d)
}

// join gives up on callers that are stuck, since many libraries take no context.
func (s *session) join(wg *sync.WaitGroup, expected time.Duration) {
	defer time.AfterFunc(expected+patience, func() { s.fail(errors.New("a call did not return")) }).Stop()
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()
	select {
	case <-done:
	case <-s.ctx.Done():
	}
	check(context.Cause(s.ctx))
}
