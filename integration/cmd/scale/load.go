package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	jobs   = core.Queue("jobs")
	orders = core.Topic("orders")

	batchBytes = 256 << 10
)

// load is a series of numbered messages, and who reads them.
type load struct {
	Messages, Body int
	// Keys, unless it is 0, is how many keys the messages take in turn.
	Keys int
	// Groups read a topic. With none, the messages go to a queue.
	Groups int
	// Each message is delayed by a random time between Delay and twice that.
	Delay time.Duration
	// Held is how many more messages are delayed beyond the end of the run.
	Held int
}

func (l load) destination() core.Destination {
	if l.Groups > 0 {
		return orders
	}
	return jobs
}

func (l load) sources() []core.Source {
	if l.Groups == 0 {
		return []core.Source{jobs}
	}
	groups := make([]core.Source, l.Groups)
	for i := range groups {
		groups[i] = orders.Group("g" + strconv.Itoa(i))
	}
	return groups
}

// message has a random body, which no compression shrinks, that starts with its number.
func (l load) message(number int, random *rand.PCG) *core.Message {
	m := &core.Message{
		Headers: map[string]string{"region": "eu-west", "tenant": "acme", "version": "7"},
		Body:    binary.BigEndian.AppendUint64(make([]byte, 0, l.Body), uint64(number)),
	}
	for len(m.Body) < l.Body {
		m.Body = binary.LittleEndian.AppendUint64(m.Body, random.Uint64())
	}
	if l.Keys > 0 {
		m.Key = "customer-" + strconv.Itoa(number%l.Keys)
	}
	if l.Delay > 0 {
		m.DeliverAt = time.Now().Add(l.Delay + time.Duration(random.Uint64()%uint64(l.Delay)))
	}
	return m
}

func numberOf(m *core.Message) int { return int(binary.BigEndian.Uint64(m.Body)) }

func (l load) publish(ctx context.Context, bus *core.Bus) error {
	random, size := rand.NewPCG(1, 2), max(1, batchBytes/l.Body)
	for first := 0; first < l.Messages; first += size {
		batch := make([]*core.Message, min(size, l.Messages-first))
		for i := range batch {
			batch[i] = l.message(first+i, random)
		}
		if err := bus.Publish(ctx, l.destination(), batch...); err != nil {
			return err
		}
	}
	return nil
}

// consume runs meanwhile, and returns once every source has had every message:
// once, whole, not early, and in its key's order.
func (l load) consume(ctx context.Context, bus *core.Bus, meanwhile func() error) (handled int, err error) {
	verdict := make(chan error, 1)
	var left atomic.Int64
	router := core.NewRouter(bus)
	for _, source := range l.sources() {
		handled += l.Messages
		seen := make(bitset, l.Messages/64+1)
		router.Handle(source, func(_ context.Context, m *core.Message) error {
			if err := l.check(m, seen); err != nil || left.Add(-1) == 0 {
				select {
				case verdict <- err:
				default:
				}
			}
			return nil
		})
	}
	left.Store(int64(handled))
	if err := router.Start(ctx); err != nil {
		return 0, err
	}
	if err := meanwhile(); err != nil {
		return 0, err
	}
	select {
	case err = <-verdict:
	case <-ctx.Done():
		err = fmt.Errorf("%d messages are missing: %w", left.Load(), ctx.Err())
	}
	return handled, errors.Join(err, router.Shutdown(ctx))
}

func (l load) check(m *core.Message, seen bitset) error {
	switch n := numberOf(m); {
	case len(m.Body) != l.Body || len(m.Headers) != 3 || n >= l.Messages:
		return fmt.Errorf("message %d is not as it was published", n)
	case !m.DeliverAt.IsZero() && time.Now().Before(m.DeliverAt):
		return fmt.Errorf("message %d came early", n)
	case l.Keys > 0 && n >= l.Keys && !seen.has(n-l.Keys):
		return fmt.Errorf("message %d overtook %d, which has its key", n, n-l.Keys)
	case !seen.add(n):
		return fmt.Errorf("message %d came twice", n)
	}
	return nil
}

type bitset []atomic.Uint64

func (b bitset) has(n int) bool { return b[n/64].Load()&(1<<(n%64)) != 0 }

func (b bitset) add(n int) (added bool) { return b[n/64].Or(1<<(n%64))&(1<<(n%64)) == 0 }
