package workload

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/chaos/history"
	"github.com/ferry/ferry/rpc"
)

const (
	publishInterval = 20 * time.Millisecond
	// unconfirmedIntervals bounds how far a publisher runs ahead of the broker.
	unconfirmedIntervals = 25
	// brakedBatch is enough to keep every lane busy.
	brakedBatch = 5

	callInterval = 100 * time.Millisecond
	callTimeout  = 5 * time.Second
)

// publish sends at the configured rate until ctx ends. It does not make up for lost time.
func (w *worker) publish(ctx context.Context) {
	most := max(w.Rate/int(time.Second/publishInterval), 1)
	room := semaphore.NewWeighted(int64(most * unconfirmedIntervals))
	id := history.ID{Publisher: w.Number}
	for tick := time.Tick(publishInterval); ; <-tick {
		each := most
		if _, err := os.Stat(BrakePath(w.Folder)); err == nil {
			each = min(most, brakedBatch)
		}
		if room.Acquire(ctx, int64(each)) != nil {
			break
		}
		batches := map[history.Source][]plan{}
		for range each {
			id.Sequence++
			p := planOf(w.Seed, id)
			batches[p.to] = append(batches[p.to], p)
		}
		for _, plans := range batches {
			w.send(ctx, plans, func() { room.Release(int64(len(plans))) })
		}
	}
	if w.bus.Flush(context.WithoutCancel(ctx)) == nil {
		w.record(history.Event{Kind: history.Hushed})
	}
}

// send publishes messages for one destination, and records their outcomes.
func (w *worker) send(ctx context.Context, plans []plan, done func()) {
	messages, events := make([]*core.Message, len(plans)), make([]history.Event, len(plans))
	for i, p := range plans {
		messages[i] = &core.Message{ID: p.id.String(), Key: p.keyText(), Body: p.body}
		events[i] = history.Event{Kind: history.Confirmed, Source: p.to, Lane: uint8(w.Number % Publishers), Key: p.key, ID: p.id}
		if p.delay > 0 {
			messages[i].DeliverAt = time.Now().Add(p.delay)
			events[i].Ref = messages[i].DeliverAt.UnixNano()
		}
	}
	finish := func(err error) {
		if err != nil {
			w.log.Warn("publish failed", "error", err)
			partial, _ := errors.AsType[*core.PublishError](err)
			for i := range events {
				if partial == nil || partial.Results[i].Outcome != core.Stored {
					events[i].Kind = history.Unconfirmed
				}
			}
		}
		w.record(events...)
		done()
	}
	var to core.Destination = orders
	if plans[0].to == history.Payments {
		to = payments
	}
	if err := w.bus.PublishCallback(ctx, to, finish, messages...); err != nil {
		finish(err)
	}
}

// call starts calls at a steady rate, whatever becomes of the earlier ones.
func (w *worker) call(ctx context.Context) {
	var client *rpc.Client
	connected := w.persist(ctx, func() (err error) {
		client, err = rpc.NewClient(ctx, w.bus, rpc.WithTimeout(callTimeout))
		return err
	})
	id := history.ID{Publisher: w.Number}
	for tick := time.Tick(callInterval); connected && ctx.Err() == nil; <-tick {
		id.Sequence++
		e := history.Event{Kind: history.Answered, Lane: uint8(w.Number % Publishers), ID: id}
		w.tasks.Go(func() {
			// An error is a fair outcome of a call.
			if reply, err := client.Call(ctx, echoes, &core.Message{Body: strconv.AppendInt(nil, e.ID.Number(), 10)}); err == nil {
				e.Ref, _ = strconv.ParseInt(string(reply.Body), 10, 64) // Zero is no call's number.
				w.record(e)
			}
		})
	}
}
