package rabbitmq_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

func TestAttachToExchanges(t *testing.T) {
	for _, c := range []struct {
		kind, key  string
		args       amqp.Table
		bound      []string // what the owner's binding lets through
		live       []core.SubscribeOption
		liveWanted []string
	}{
		{"direct", "eu.paid", nil, []string{"eu"}, []core.SubscribeOption{core.Subjects("us.paid")}, []string{"us"}},
		{"topic", "eu.*", nil, []string{"eu"}, []core.SubscribeOption{core.Subjects("us.#")}, []string{"us"}},
		{"fanout", "", nil, []string{"eu", "us"}, nil, []string{"eu", "us"}},
		{"headers", "", amqp.Table{"x-match": "all", "region": "eu"}, []string{"eu"}, []core.SubscribeOption{core.Where("region = 'us'")}, []string{"us"}},
	} {
		t.Run(c.kind, func(t *testing.T) {
			r := newRig(t)
			exchange, queue := r.name("their exchange"), r.declarePlain(r.name("their queue"), amqp.Table{"x-max-length": 100})
			r.must(r.ch.ExchangeDeclare(exchange, c.kind, true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
			r.must(r.ch.QueueBind(queue, c.key, exchange, false, c.args))

			bus, topic := r.open("namespace="+r.suffix), core.AttachTopic(exchange)
			r.must(bus.Declare(r.ctx, topic.Group(queue)))
			live := r.subscribe(bus, topic.Live(), c.live...)
			for _, region := range []string{"eu", "us"} {
				r.must(bus.Publish(r.ctx, topic, &core.Message{ID: region, Key: "k", Subject: region + ".paid", Headers: map[string]string{"region": region}}))
			}
			if n := r.ready(queue); n != len(c.bound) {
				t.Errorf("the queue has %d messages, want %d: its bindings changed", n, len(c.bound))
			}
			r.wantIDs(r.subscribe(bus, topic.Group(queue)), c.bound...)
			r.wantIDs(live, c.liveWanted...)
		})
	}
}

func TestAttachToQueuesWithOtherArguments(t *testing.T) {
	for name, args := range map[string]amqp.Table{
		"classic": {"x-max-priority": 5, "x-message-ttl": 600_000, "x-dead-letter-exchange": "amq.fanout"},
		"quorum":  {"x-queue-type": "quorum", "x-delivery-limit": 5, "x-single-active-consumer": true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			bus, queue := r.open(), r.declarePlain(r.name("theirs"), args)
			if err := bus.Declare(r.ctx, core.Queue(queue)); !errors.Is(err, core.ErrRefused) || !strings.Contains(err.Error(), "attach") {
				t.Errorf("declaring it as Ferry's own: %v", err)
			}

			r.publishPlain("", queue, amqp.Publishing{MessageId: "before"})
			if _, err := bus.Peek(r.ctx, core.AttachQueue(queue), 1); !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("a peek, which would use up the delivery limit: %v", err)
			}
			sub := r.subscribe(bus, core.AttachQueue(queue), core.Redelivery(core.Backoff{Initial: time.Millisecond}))
			r.receive(sub).Fail(errors.New("once"))
			r.wantIDs(sub, "before")
			r.must(sub.Close(r.ctx))
			r.roundTrip(bus, core.AttachQueue(queue))
			r.declarePlain(queue, args) // It fails if an argument has changed.
		})
	}
}

func TestVerifyNeedsNoRightToConfigure(t *testing.T) {
	r := newRig(t)
	namespace, topic := "namespace="+r.suffix, core.Topic("orders")
	group, owner := topic.Group("billing"), r.open(namespace)
	limited := r.openAs(brokers.Limited, namespace, "topology=verify")

	if err := r.openAs(brokers.Limited, namespace).Declare(r.ctx, group); !errors.Is(err, core.ErrRefused) || !strings.Contains(err.Error(), "topology=verify") {
		t.Errorf("creating without the right: %v", err)
	}
	_, err := limited.Subscribe(r.ctx, group)
	missing, ok := errors.AsType[*core.MissingError](err)
	if !ok || len(missing.Objects) == 0 {
		t.Fatalf("with nothing declared: %v", err)
	}

	// An operator follows the plan, with arguments of their own on every queue.
	for _, kind := range []string{"exchange", "queue", "binding"} {
		for _, o := range r.plan(owner, group) {
			if o.Kind == kind {
				r.createByHand(o)
			}
		}
	}
	sub := r.subscribe(limited, group, core.Redelivery(core.Backoff{Attempts: 2, Initial: time.Millisecond}))
	r.must(limited.Publish(r.ctx, topic, &core.Message{ID: "keyed", Key: "k"}, &core.Message{ID: "unkeyed"}))
	for range 4 {
		r.receive(sub).Fail(errors.New("always"))
	}
	r.wantIDs(r.subscribe(limited, core.DeadLetters(group)), "keyed", "unkeyed")

	_, err = limited.Subscribe(r.ctx, topic.Group("audit"))
	if missing, ok = errors.AsType[*core.MissingError](err); !ok || !slices.Contains(missing.Objects, r.plan(owner, topic.Group("audit"))[0]) {
		t.Errorf("an undeclared group: %v", err)
	}
}

// createByHand goes only by what a plan says.
func (r *rig) createByHand(o core.Object) {
	r.Helper()
	args := amqp.Table{}
	for setting := range strings.SplitSeq(o.Settings, ", ") {
		switch name, text, _ := strings.Cut(setting, "="); {
		case text == "true" || text == "false":
			args[name] = text == "true"
		case name == "x-delivery-limit":
			args[name], args["x-max-length"] = 1000, 1000
		default:
			args[name] = strings.Trim(text, `"`)
		}
	}
	take := func(name string) any {
		defer delete(args, name)
		return args[name]
	}
	durable, kind, internal := take("durable") == true, take("type"), take("internal") == true
	key, destination := take("routing_key"), take("destination_type")
	from, to, _ := strings.Cut(o.Name, " -> ")
	switch {
	case o.Kind == "queue":
		r.declarePlain(o.Name, args)
	case o.Kind == "exchange":
		r.must(r.ch.ExchangeDeclare(o.Name, kind.(string), durable, false, internal, false, args))
	case destination == "exchange":
		r.must(r.ch.ExchangeBind(to, key.(string), from, false, args))
	default:
		r.must(r.ch.QueueBind(to, key.(string), from, false, args))
	}
}
