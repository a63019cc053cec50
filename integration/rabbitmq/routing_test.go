package rabbitmq_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func (r *rig) wantBacklog(bus *core.Bus, of core.Resource, want int) {
	r.Helper()
	info, err := bus.Inspect(r.ctx, of)
	if r.must(err); int(info.Backlog) != want {
		r.Fatalf("the broker holds %d messages for %s, want %d", info.Backlog, core.NameOf(of), want)
	}
}

func TestUnwantedSubjectsNeverReachTheGroup(t *testing.T) {
	r := newRig(t)
	bus, topic := r.open("shards=2"), core.Topic(r.name("orders"))
	group := topic.Group("billing")
	r.must(bus.Declare(r.ctx, group))

	for _, region := range []string{"eu", "us"} {
		filter := []core.SubscribeOption{core.Subjects(region+".*", region+".#"), core.ReplaceFilter()}
		r.must(r.subscribe(bus, group, filter...).Close(r.ctx))
		for _, subject := range []string{"eu.paid", "us.paid", ""} {
			r.must(bus.Publish(r.ctx, topic, &core.Message{ID: subject + "/keyed", Key: "k", Subject: subject}, &core.Message{ID: subject + "/unkeyed", Subject: subject}))
		}
		r.wantBacklog(bus, group, 2)
		if n := r.ready(r.plan(bus, group)[0].Name); n != 1 {
			t.Errorf("the shared queue has %d messages, want only the one with no key", n)
		}
		sub := r.subscribe(bus, group, filter...)
		r.wantIDs(sub, region+".paid/keyed", region+".paid/unkeyed")
		r.must(sub.Close(r.ctx))
	}
}

func TestNothingIsLostWhileBindingsChange(t *testing.T) {
	r := newRig(t)
	bus, topic := r.open("shards=2"), core.Topic(r.name("orders"))
	group := topic.Group("billing")
	r.must(bus.Declare(r.ctx, group))

	var publisher sync.WaitGroup
	var sent []string
	stop := make(chan struct{})
	publisher.Go(func() {
		for i := 0; ; i++ {
			m := &core.Message{ID: strconv.Itoa(i), Key: []string{"", "a", "b"}[i%3], Subject: "eu.paid"}
			if err := bus.Publish(r.ctx, topic, m); err != nil {
				t.Error(err)
				return
			}
			sent = append(sent, m.ID)
			select {
			case <-stop:
				return
			default:
			}
		}
	})
	for _, pattern := range slices.Repeat([]string{"eu.*", "*.paid", "#", "eu.paid"}, 3) {
		r.must(r.subscribe(bus, group, core.Subjects(pattern), core.ReplaceFilter()).Close(r.ctx))
	}
	close(stop)
	publisher.Wait()
	r.wantIDs(r.subscribe(bus, group, core.StoredFilter()), sent...)
}

// The engine's matching, on mem://, must agree with a real topic exchange.
func TestSubjectsMatchAsOnATopicExchange(t *testing.T) {
	r := newRig(t)
	rng := rand.New(rand.NewPCG(16, 17))
	generate := func(count, most int, words ...string) (all []string) {
		for len(all) < count {
			picked := make([]string, 1+rng.IntN(most))
			for i := range picked {
				picked[i] = words[rng.IntN(len(words))]
			}
			if s := strings.Join(picked, "."); s != "" && strings.Count(s, "#") <= 2 && !slices.Contains(all, s) {
				all = append(all, s)
			}
		}
		return all
	}
	patterns := generate(120, 4, "a", "b", "*", "*", "#", "#", "")
	subjects := append(generate(150, 5, "a", "a", "b", "b", "ab", "A", "", "*"), "")

	exchange, topic, mem := r.name("patterns"), core.Topic("patterns"), r.openURL("mem://")
	r.must(r.ch.ExchangeDeclare(exchange, "topic", false, true, false, false, nil))
	queues, subs := make([]string, len(patterns)), make([]*core.Subscription, len(patterns))
	const last = "the-end"
	for i, pattern := range patterns {
		q, err := r.ch.QueueDeclare("", false, false, true, false, nil)
		r.must(err)
		r.must(r.ch.QueueBind(q.Name, pattern, exchange, false, nil))
		queues[i], subs[i] = q.Name, r.subscribe(mem, topic.Group(fmt.Sprint("g", i)), core.Subjects(pattern, last))
	}
	for _, subject := range append(subjects, last) {
		r.must(mem.Publish(r.ctx, topic, &core.Message{Key: "in order", Subject: subject}))
		if subject != last {
			r.publishPlain(exchange, subject, amqp.Publishing{})
		}
	}

	matches := 0
	for i, pattern := range patterns {
		var ferry, rabbit []string
		for d := r.receive(subs[i]); d.Subject != last; d = r.receive(subs[i]) {
			ferry = append(ferry, d.Subject)
			d.Ack()
		}
		n := r.ready(queues[i])
		for next := r.consumePlain(queues[i]); len(rabbit) < n; {
			rabbit = append(rabbit, next().RoutingKey)
		}
		if matches += n; !slices.Equal(ferry, rabbit) {
			t.Errorf("%q: Ferry matches %q, RabbitMQ %q", pattern, ferry, rabbit)
		}
	}
	if pairs := len(patterns) * len(subjects); matches < pairs/20 || matches > pairs/2 {
		t.Errorf("%d of %d pairs match, which tests little", matches, pairs)
	}
}
