package rabbitmq_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/integration/brokers"
)

func TestClassicQueues(t *testing.T) {
	r := newRig(t)
	report, err := conformance.Run(r.ctx, conformance.Target{URL: r.url(brokers.Admin, r.broker.Addr(brokers.Plain), "", "queue_type=classic")},
		conformance.RunOptions{Match: regexp.MustCompile(`^(sources|order|members|admin|dead)`)})
	r.must(err)
	if len(report.With(conformance.Passed)) == 0 {
		t.Error("no case passed")
	}
	for _, c := range report.With(conformance.Failed) {
		t.Errorf("%s: %v", c.Case, c.Details)
	}

	queue := core.Queue(r.name("jobs"))
	r.must(r.open("queue_type=classic").Declare(r.ctx, queue))
	r.declarePlain(string(queue), amqp.Table{"x-queue-type": "classic"})
	r.roundTrip(r.open(), queue) // A process that would have made quorum queues.
}

func numbered(count int, key func(i int) string) (msgs []*core.Message, ids []string) {
	for i := range count {
		msgs, ids = append(msgs, &core.Message{ID: strconv.Itoa(i), Key: key(i)}), append(ids, strconv.Itoa(i))
	}
	return msgs, ids
}

func TestNoDropAtTheDefaultDeliveryLimit(t *testing.T) {
	r := newRig(t)
	bus, queue := r.open("shards=1"), core.Queue(r.name("jobs"))
	r.must(bus.Publish(r.ctx, queue, &core.Message{ID: "keyed", Key: "k"}, &core.Message{ID: "unkeyed"}))
	const defaultLimit = 20
	for range defaultLimit + 5 {
		sub := r.subscribe(bus, queue)
		r.receive(sub)
		r.receive(sub)
		r.must(sub.Close(r.ctx))
	}
	r.wantIDs(r.subscribe(bus, queue), "keyed", "unkeyed")
}

// Acks with gaps between them go one by one, and a quorum queue's channel holds
// such a burst back. None may be lost when the channel closes right afterwards.
func TestScatteredAcksSurviveClosing(t *testing.T) {
	r := newRig(t)
	bus := r.open("shards=1")
	const count = 120
	for round, key := range slices.Repeat([]func(int) string{func(int) string { return "" }, strconv.Itoa}, 5) {
		queue := core.Queue(r.name(fmt.Sprint("round", round)))
		msgs, _ := numbered(count, key)
		r.must(bus.Publish(r.ctx, queue, msgs...))
		sub := r.subscribe(bus, queue, core.Prefetch(count), core.Concurrency(count))
		var held []*core.Delivery
		for range count {
			held = append(held, r.receive(sub))
		}
		var left []string
		for pair := range slices.Chunk(held, 2) {
			left = append(left, pair[0].ID)
			pair[1].Ack()
		}
		r.must(sub.Close(r.ctx))
		r.wantBacklog(bus, queue, len(left))
		r.wantIDs(r.subscribe(bus, queue), left...)
	}
}

// A quorum queue puts what a member hands back behind what earlier ones did.
func TestOrderSurvivesMembersWithDifferentWindows(t *testing.T) {
	r := newRig(t)
	bus, queue := r.open("shards=1"), core.Queue(r.name("jobs"))
	msgs, ids := numbered(400, func(int) string { return "k" })
	r.must(bus.Publish(r.ctx, queue, msgs...))
	for _, window := range []int{200, 4, 50, 4, 300, 16, 16} {
		sub := r.subscribe(bus, queue, core.Prefetch(window))
		for _, id := range ids[:3] {
			r.wantIDs(sub, id)
		}
		ids = ids[3:]
		r.must(sub.Close(r.ctx))
	}
	sub := r.subscribe(bus, queue, core.Prefetch(8))
	for _, id := range ids {
		r.wantIDs(sub, id)
	}
}

func TestPeekKeepsOrder(t *testing.T) {
	for _, queueType := range []string{"quorum", "classic"} {
		t.Run(queueType, func(t *testing.T) {
			r := newRig(t)
			bus, queue := r.open("shards=1", "queue_type="+queueType), core.Queue(r.name("jobs"))
			msgs, ids := numbered(600, func(int) string { return "k" })
			r.must(bus.Publish(r.ctx, queue, msgs...))
			for _, limit := range []int{1, 70, 600, 3, 1000} {
				peeked, err := bus.Peek(r.ctx, queue, limit)
				r.must(err)
				if !slices.EqualFunc(peeked, ids[:min(limit, len(ids))], func(m *core.Message, id string) bool { return m.ID == id }) {
					t.Fatalf("a peek at %d gave %d messages, or another order", limit, len(peeked))
				}
			}
			sub := r.subscribe(bus, queue, core.Prefetch(16))
			for _, id := range ids {
				r.wantIDs(sub, id)
			}

			claimed := core.Queue(r.name("claimed"))
			r.subscribe(bus, claimed, core.Prefetch(16))
			r.must(bus.Publish(r.ctx, claimed, msgs...))
			if _, err := bus.Peek(r.ctx, claimed, 10); !errors.Is(err, core.ErrInUse) {
				t.Errorf("peeking at a claimed shard: %v", err)
			}
		})
	}
}

func TestAVanishedQueueStoresNothing(t *testing.T) {
	r := newRig(t)
	bus, own, theirs := r.open(), core.Queue(r.name("own")), r.declarePlain(r.name("theirs"), nil)
	for _, queue := range []core.Queue{own, core.AttachQueue(theirs)} {
		r.must(bus.Publish(r.ctx, queue, &core.Message{}))
	}
	for _, name := range []string{string(own), theirs} {
		_, err := r.ch.QueueDelete(name, false, false, false)
		r.must(err)
	}
	msgs, ids := numbered(300, func(i int) string { return []string{"", "k"}[i%2] })
	if err := bus.Publish(r.ctx, core.AttachQueue(theirs), msgs...); !errors.Is(err, core.ErrNotFound) {
		t.Errorf("publishing to a deleted attached queue: %v", err)
	}
	r.must(bus.Publish(r.ctx, own, msgs...))
	r.wantBacklog(bus, own, len(ids))
	r.wantIDs(r.subscribe(bus, own), ids...)
}

func TestOnlyTheMessageOverTheBrokersLimitIsRefused(t *testing.T) {
	r := newRig(t)
	const brokerLimit = 16 << 20
	bus, queue := r.open(fmt.Sprint("max_body=", 2*brokerLimit)), core.Queue(r.name("jobs"))
	err := bus.Publish(r.ctx, queue, &core.Message{}, &core.Message{Body: make([]byte, brokerLimit+1)}, &core.Message{})
	failure, ok := errors.AsType[*core.PublishError](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	for i, want := range []core.Outcome{core.Stored, core.Refused, core.Stored} {
		if got := failure.Results[i]; got.Outcome != want {
			t.Errorf("message %d: %+v, want %v", i, got, want)
		}
	}
}
