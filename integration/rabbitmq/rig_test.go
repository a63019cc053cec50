package rabbitmq_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// rig is one test's view of the broker. Tests run one at a time, since some
// disturb the broker and all check for leaked goroutines.
type rig struct {
	*testing.T
	ctx    context.Context
	broker *brokers.Broker
	suffix string
	ch     *amqp.Channel // a plain client's
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, broker: backend.Broker(t), suffix: rand.Text()[:6]}
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		// Docker's client keeps connections for a while.
		goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	conn, ch, err := dialPlain(r.broker.URL)
	r.must(err)
	t.Cleanup(func() { conn.Close() })
	r.ctx, r.ch = ctx, ch
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// name makes a name that no other test uses.
func (r *rig) name(prefix string) string { return prefix + "-" + r.suffix }

// url builds a URL from options such as "shards=2".
func (r *rig) url(user brokers.User, hosts, vhost string, options ...string) string {
	return "amqp://" + url.UserPassword(user.Name, user.Password).String() + "@" + hosts + "/" + vhost + "?" + strings.Join(options, "&")
}

func (r *rig) openAs(user brokers.User, options ...string) *core.Bus {
	r.Helper()
	return r.openURL(r.url(user, r.broker.Addr(brokers.Plain), "", options...))
}

func (r *rig) open(options ...string) *core.Bus {
	r.Helper()
	return r.openAs(brokers.Admin, options...)
}

func (r *rig) openURL(url string, opts ...core.Option) *core.Bus {
	r.Helper()
	bus, err := core.Open(r.ctx, url, append(opts, core.WithLogger(slog.New(slog.NewTextHandler(r.Output(), nil))))...)
	r.must(err)
	r.Cleanup(func() {
		if err := bus.Close(r.ctx); err != nil {
			r.Error(err)
		}
	})
	return bus
}

func (r *rig) subscribe(bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Subscription {
	r.Helper()
	sub, err := bus.Subscribe(r.ctx, from, opts...)
	r.must(err)
	return sub
}

func (r *rig) receive(sub *core.Subscription) *core.Delivery {
	r.Helper()
	d, err := sub.Receive(r.ctx)
	r.must(err)
	return d
}

// wantIDs acks as many messages as there are IDs, and compares them in any order.
func (r *rig) wantIDs(sub *core.Subscription, want ...string) {
	r.Helper()
	var got []string
	for range want {
		d := r.receive(sub)
		got = append(got, d.ID)
		d.Ack()
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("received %q, want %q", got, want)
	}
}

// roundTrip sends a message with a key and one without through a queue.
func (r *rig) roundTrip(bus *core.Bus, queue core.Queue) {
	r.Helper()
	r.must(bus.Publish(r.ctx, queue, &core.Message{ID: "keyed", Key: "k"}, &core.Message{ID: "unkeyed"}))
	sub := r.subscribe(bus, queue)
	r.wantIDs(sub, "keyed", "unkeyed")
	r.must(sub.Close(r.ctx))
}

func (r *rig) plan(bus *core.Bus, resources ...core.Resource) []core.Object {
	r.Helper()
	objects, err := bus.Plan(resources...)
	r.must(err)
	return objects
}

func (r *rig) publishPlain(exchange, key string, m amqp.Publishing) {
	r.Helper()
	r.must(publishPlain(r.ctx, r.ch, exchange, key, m))
}

func (r *rig) declarePlain(queue string, args amqp.Table) string {
	r.Helper()
	_, err := r.ch.QueueDeclare(queue, true, false, false, false, args)
	r.must(err)
	return queue
}

func (r *rig) consumePlain(queue string) func() amqp.Delivery {
	r.Helper()
	deliveries, err := r.ch.Consume(queue, "", true, false, false, false, nil)
	r.must(err)
	return func() amqp.Delivery {
		r.Helper()
		select {
		case d := <-deliveries:
			return d
		case <-r.ctx.Done():
			r.Fatalf("nothing came from %s", queue)
			return amqp.Delivery{}
		}
	}
}

// ready counts the messages that wait in a queue.
func (r *rig) ready(queue string) int {
	r.Helper()
	q, err := r.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	r.must(err)
	return q.Messages
}

func (r *rig) ctl(args ...string) string {
	r.Helper()
	out, err := r.broker.Exec(r.ctx, append([]string{"rabbitmqctl"}, args...)...)
	r.must(err)
	return out
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for !done() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-r.ctx.Done():
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}
