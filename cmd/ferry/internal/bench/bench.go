// Package bench measures throughput and latency through one queue.
package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/cmd/ferry/internal/pump"
	"github.com/ferry/ferry/core"
)

// MinSize is the room that a body needs for its number and its time of sending.
const MinSize = 16

// Load describes the traffic.
type Load struct {
	Count      int `json:"count"`
	Size       int `json:"size"`
	Publishers int `json:"publishers"`
	Batch      int `json:"batch"`
	// Keys is the number of distinct keys, or 0 for none.
	Keys int `json:"keys"`
	// Rate is in messages a second, or 0 for as many as possible.
	Rate int `json:"rate"`
	// Patience is how long a silence must last for the rest to count as missing.
	Patience time.Duration `json:"-"`
}

// Bench is one run. Its counters may be read while it lasts.
type Bench struct {
	Load
	Confirmed, Arrived atomic.Int64

	start time.Time
	// confirms has a latency for each call, and arrivals one for each message.
	confirms, arrivals []time.Duration
	seen               []bool
	repeats            int
	lastArrival        time.Duration
}

// Run publishes to an empty queue while it consumes from it.
func (b *Bench) Run(ctx context.Context, bus *core.Bus, queue core.Queue) (Result, error) {
	if err := bus.Validate(queue, &core.Message{Body: make([]byte, b.Size)}); err != nil {
		return Result{}, err
	}
	sub, err := bus.Subscribe(ctx, queue, core.Prefetch(pump.Prefetch))
	if err != nil {
		return Result{}, err
	}
	b.confirms, b.seen = make([]time.Duration, (b.Count+b.Batch-1)/b.Batch), make([]bool, b.Count)
	b.start = time.Now()

	consuming, stop := context.WithCancel(ctx)
	defer stop()
	var consumer sync.WaitGroup
	var consumeErr error
	consumer.Go(func() {
		consumeErr = pump.Consume(consuming, sub, pump.Limits{}, func(_ context.Context, batch []*core.Delivery) error {
			if b.note(batch); len(b.arrivals) == b.Count {
				stop()
			}
			return nil
		})
	})
	err = b.publish(ctx, bus, queue)
	publishing := time.Since(b.start)
	for before := int64(-1); err == nil && consuming.Err() == nil && before < b.Arrived.Load(); {
		before = b.Arrived.Load()
		select {
		case <-consuming.Done():
		case <-time.After(b.Patience):
		}
	}
	stop()
	consumer.Wait()
	if err == nil {
		err = ctx.Err()
	}
	return Result{
		Backend: bus.Backend(), Load: b.Load,
		Publish: stageOf(b.Count, publishing, b.confirms), Deliver: stageOf(len(b.arrivals), b.lastArrival, b.arrivals),
		Missing: b.Count - len(b.arrivals), Repeats: b.repeats,
	}, errors.Join(err, consumeErr)
}

func (b *Bench) publish(ctx context.Context, bus *core.Bus, queue core.Queue) error {
	publishers, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for p := range min(b.Publishers, len(b.confirms)) {
		publishers.Go(func() error {
			// Random bodies keep compression from flattering the figures.
			noise := rand.NewChaCha8([32]byte{byte(p), byte(p >> 8)})
			msgs := make([]*core.Message, min(b.Batch, b.Count))
			for i := range msgs {
				msgs[i] = &core.Message{Body: make([]byte, b.Size)}
			}
			for call := int(next.Add(1) - 1); call < len(b.confirms); call = int(next.Add(1) - 1) {
				first := call * b.Batch
				batch := msgs[:min(b.Batch, b.Count-first)]
				for i, m := range batch {
					_, _ = noise.Read(m.Body) // It never fails.
					binary.BigEndian.PutUint64(m.Body, uint64(first+i))
					if b.Keys > 0 {
						m.Key = strconv.Itoa((first + i) % b.Keys)
					}
				}
				sent := b.awaitTurn(ctx, first)
				for _, m := range batch {
					binary.BigEndian.PutUint64(m.Body[8:], uint64(sent))
				}
				if err := bus.Publish(ctx, queue, batch...); err != nil {
					return err
				}
				b.confirms[call] = time.Since(b.start) - sent
				b.Confirmed.Add(int64(len(batch)))
			}
			return nil
		})
	}
	return publishers.Wait()
}

// awaitTurn returns the time from which a message's latency counts. A publisher
// that is behind its rate counts from when it was due, or a stall would hide itself.
func (b *Bench) awaitTurn(ctx context.Context, number int) time.Duration {
	if b.Rate > 0 {
		due := time.Duration(number) * time.Second / time.Duration(b.Rate)
		wait := due - time.Since(b.start)
		if wait <= 0 {
			return due
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return time.Since(b.start)
}

func (b *Bench) note(batch []*core.Delivery) {
	now := time.Since(b.start)
	for _, d := range batch {
		// A damaged message is left to count as missing.
		if len(d.Body) == b.Size && binary.BigEndian.Uint64(d.Body) < uint64(b.Count) {
			if number := binary.BigEndian.Uint64(d.Body); b.seen[number] {
				b.repeats++
			} else {
				b.seen[number], b.lastArrival = true, now
				b.arrivals = append(b.arrivals, now-time.Duration(binary.BigEndian.Uint64(d.Body[8:])))
			}
		}
		d.Ack()
	}
	b.Arrived.Store(int64(len(b.arrivals)))
}

// Result is what a run measured.
type Result struct {
	Backend string `json:"backend"`
	Load    Load   `json:"load"`
	// Publish runs from a call to its confirmation, and Deliver from the call to
	// the consumer. Deliver is nil if nothing arrived.
	Publish *Stage `json:"publish"`
	Deliver *Stage `json:"deliver"`
	Missing int    `json:"missing"`
	Repeats int    `json:"repeats"`
}

// Stage is a rate, and the percentiles of a latency.
type Stage struct {
	PerSecond float64       `json:"messages_per_second"`
	P50       time.Duration `json:"p50_ns"`
	P90       time.Duration `json:"p90_ns"`
	P99       time.Duration `json:"p99_ns"`
	P999      time.Duration `json:"p999_ns"`
	Max       time.Duration `json:"max_ns"`
}

func stageOf(count int, elapsed time.Duration, latencies []time.Duration) *Stage {
	if len(latencies) == 0 {
		return nil
	}
	slices.Sort(latencies)
	rank := func(perMille int) time.Duration { return latencies[(len(latencies)*perMille+999)/1000-1] }
	return &Stage{float64(count) / max(elapsed, 1).Seconds(), rank(500), rank(900), rank(990), rank(999), rank(1000)}
}
