package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/rpc"
)

const (
	leastSoak   = 10 * time.Second
	soakSamples = 100
	soakBatch   = 20
	soakPace    = 20 * time.Millisecond

	echo = core.Queue("echo")
)

var (
	billing    = orders.Group("billing")
	errPlanned = errors.New("a planned failure")
)

// soaker runs a steady mix of work. Of each batch, half the messages have a key
// that is new, two are delayed, two fail at first, and one is published twice.
type soaker struct {
	bus    *core.Bus
	client *rpc.Client
	bill   core.Handler
	// seen is as long at the start as at the end, so it hides no growth and adds none.
	seen      bitset
	published int
	handled   atomic.Int64
	wrong     atomic.Pointer[error]
}

func soak(ctx context.Context, bus *core.Bus, s step, r *result) (err error) {
	k := &soaker{bus: bus, seen: make(bitset, int(s.Duration/soakPace+1)*soakBatch/64+1)}
	// This capacity is reached early, so the store has stopped growing when the samples count.
	k.bill = dedup.New(dedup.NewMemoryStore(dedup.WithCapacity(10_000)))(k.handle)
	router := k.newMember()
	router.Handle(echo, rpc.Serve(bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
		return &core.Message{Body: m.Body}, nil
	}))
	if err := router.Start(ctx); err != nil {
		return err
	}
	if k.client, err = rpc.NewClient(ctx, bus); err != nil {
		return err
	}

	group, working := errgroup.WithContext(ctx)
	end := time.Now().Add(s.Duration)
	every := func(pace time.Duration, work func(context.Context) error) {
		group.Go(func() error {
			for tick := time.Tick(pace); (<-tick).Before(end); {
				if err := errors.Join(working.Err(), work(working)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	every(soakPace, k.publish)
	every(soakPace, func(ctx context.Context) error { return call(ctx, k.client) })
	every(500*time.Millisecond, k.visit)
	every(s.Duration/soakSamples, func(context.Context) error { return r.sample() })
	if err := group.Wait(); err != nil {
		return err
	}
	// Delayed messages are in no group's backlog until they are due.
	for deadline := time.Now().Add(time.Minute); int(k.handled.Load()) < k.published; time.Sleep(soakPace) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%d of %d messages were handled", k.handled.Load(), k.published)
		}
	}
	if wrong := k.wrong.Load(); wrong != nil {
		return *wrong
	}
	r.Count = k.published
	return errors.Join(awaitEmpty(ctx, bus, billing), k.client.Close(ctx), router.Shutdown(ctx))
}

func (k *soaker) newMember() *core.Router {
	router := core.NewRouter(k.bus)
	router.Handle(billing, k.bill, core.Redelivery(core.Backoff{Initial: 50 * time.Millisecond}))
	return router
}

func (k *soaker) handle(_ context.Context, m *core.Message) error {
	n := numberOf(m)
	switch {
	case n%soakBatch < 2 && m.Attempt == 1:
		return errPlanned
	case time.Now().Before(m.DeliverAt) || !k.seen.add(n):
		k.wrong.Store(new(fmt.Errorf("message %d came early or twice", n)))
	default:
		k.handled.Add(1)
	}
	return nil
}

func (k *soaker) publish(ctx context.Context) error {
	random := rand.NewPCG(1, uint64(k.published))
	var batch []*core.Message
	for i := range soakBatch {
		l := load{Body: 256}
		if i >= soakBatch-2 {
			l.Delay = time.Second
		}
		m := l.message(k.published, random)
		if m.ID = strconv.Itoa(k.published); i%2 == 0 {
			m.Key = m.ID
		}
		batch = append(batch, m)
		k.published++
	}
	return k.bus.Publish(ctx, orders, append(batch, batch[2])...)
}

func call(ctx context.Context, client *rpc.Client) error {
	body := []byte(core.NewID())
	reply, err := client.Call(ctx, echo, &core.Message{Body: body})
	if err == nil && !bytes.Equal(reply.Body, body) {
		return errors.New("a call got another's reply")
	}
	return err
}

// visit brings a second member, a live subscriber, a new group and an RPC client, and takes them away.
func (k *soaker) visit(ctx context.Context) error {
	router, passing := k.newMember(), orders.Group("passing")
	ignore := func(context.Context, *core.Message) error { return nil }
	router.Handle(orders.Live(), ignore)
	router.Handle(passing, ignore)
	if err := router.Start(ctx); err != nil {
		return err
	}
	client, err := rpc.NewClient(ctx, k.bus)
	if err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond)
	return errors.Join(call(ctx, client), client.Close(ctx), router.Shutdown(ctx), k.bus.Delete(ctx, passing))
}
