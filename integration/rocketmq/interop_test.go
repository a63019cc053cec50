package rocketmq

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

func TestLibraryReadsFerry(t *testing.T) {
	t.Parallel()
	b, ctx := backend.Broker(t), testContext(t)
	bus := open(t, b.URL)
	topic := core.Topic(unique("orders"))
	sent := []*core.Message{
		{ID: "full", Key: "order 7", Subject: "eu.paid", CorrelationID: "c", Headers: map[string]string{"REGION": "größe"}, Body: []byte("\x00\xff")},
		{ID: "other-tag", Subject: "us.paid", Body: []byte("x")},
		{ID: "empty", Subject: "eu.paid"},
		{ID: "disguised", Subject: "eu.paid", Headers: map[string]string{"DELAY": "18", "TAGS": "us.paid"}, Body: []byte("x")},
		{ID: "timer", Subject: "eu.paid", DeliverAt: time.Now().Add(2 * time.Second), Body: []byte("later")},
	}
	must(t, bus.Publish(ctx, topic, sent...))

	// With no namespace, the topic has its own name.
	out := peer(t, "consume", job{NameServer: b.Addr(brokers.Plain), Topic: string(topic), Group: unique("plain"), Tags: "eu.paid", Count: 4})
	got := map[string]plainMessage{}
	for _, m := range out.Messages {
		got[m.ID] = m
	}
	if ids := slices.Sorted(maps.Keys(got)); !slices.Equal(ids, []string{"disguised", "empty", "full", "timer"}) {
		t.Fatalf("the tag selected %q", ids)
	}
	for _, m := range slices.Delete(sent, 1, 2) {
		if !bytes.Equal(got[m.ID].Body, m.Body) {
			t.Errorf("%s: body %q, want %q", m.ID, got[m.ID].Body, m.Body)
		}
	}
	for name, want := range map[string]string{"KEYS": "order 7", "TAGS": "eu.paid", "CORRELATION_ID": "c", "REGION": "größe"} {
		if value := got["full"].Properties[name]; value != want {
			t.Errorf("property %s is %q, want %q", name, value, want)
		}
	}
	timer := got["timer"].Properties
	due, _ := strconv.ParseInt(timer["TIMER_DELIVER_MS"], 10, 64)
	released, _ := strconv.ParseInt(timer["TIMER_DEQUEUE_MS"], 10, 64)
	if due == 0 || released != 0 && released < due {
		t.Errorf("the broker's timer was set for %d and released it at %d", due, released)
	}
	t.Logf("the broker released the timer %d ms late", released-due)
}

func TestFerryReadsLibrary(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	bus := open(t, b.URL)
	topic := core.Topic(unique("orders"))
	sub := subscribe(t, bus, topic.Group("billing"))
	large := bytes.Repeat([]byte("the library compresses this. "), 1000)
	began := time.Now().Truncate(time.Millisecond)
	ids := peer(t, "produce", job{NameServer: b.Addr(brokers.Plain), Topic: string(topic), Messages: []plainMessage{
		{Body: []byte("full"), Properties: map[string]string{"KEYS": "k", "TAGS": "eu.paid", "region": "eu"}},
		{Body: []byte("sharded"), Properties: map[string]string{"KEYS": "a b", "SHARDING_KEY": "s"}},
		{Body: large},
		{Body: []byte("delayed"), Properties: map[string]string{"DELAY": "1"}},
	}}).Messages
	want := []core.Message{
		{Key: "k", Subject: "eu.paid", Headers: map[string]string{"region": "eu"}, Body: []byte("full")},
		{Key: "s", Headers: map[string]string{"KEYS": "a b"}, Body: []byte("sharded")},
		{Body: large},
		{Body: []byte("delayed")},
	}
	for _, m := range take(t, sub, len(want)) {
		i := slices.IndexFunc(ids, func(sent plainMessage) bool { return sent.ID == m.ID })
		if i < 0 {
			t.Fatalf("ID %q is none of the library's", m.ID)
		}
		if w := want[i]; m.Key != w.Key || m.Subject != w.Subject || !maps.Equal(m.Headers, w.Headers) || !bytes.Equal(m.Body, w.Body) || m.Time.Before(began) {
			t.Errorf("message %d: key %q, subject %q, headers %q, time %v, body %.20q", i, m.Key, m.Subject, m.Headers, m.Time, m.Body)
		}
	}
}

func TestAttachKeepsOffsetsAndSettings(t *testing.T) {
	t.Parallel()
	b, ctx := backend.Broker(t), testContext(t)
	topic, group := unique("legacy"), unique("workers")
	administer(t, b, "updateTopic", "-b", b.RocketMQBrokerAddr(), "-t", topic, "-r", "3", "-w", "3")
	administer(t, b, "updateSubGroup", "-b", b.RocketMQBrokerAddr(), "-g", group, "-r", "7")
	attached := core.AttachTopic(topic)
	bus := open(t, scratch(b))

	must(t, bus.Publish(ctx, attached, text("old"), text("old"), text("old")))
	peer(t, "consume-and-commit", job{NameServer: b.Addr(brokers.Plain), Topic: topic, Group: group, Count: 3})
	until(t, "the library's offsets", func() bool {
		return strings.Contains(administer(t, b, "consumerProgress", "-g", group), "Diff Total: 0")
	})
	must(t, bus.Publish(ctx, attached, text("new"), text("new"), text("new")))

	sub := subscribe(t, bus, attached.Group(group))
	for _, m := range take(t, sub, 3) {
		if string(m.Body) != "new" {
			t.Errorf("got %q, which the library had consumed", m.Body)
		}
	}
	must(t, sub.Close(ctx))
	info, err := bus.Inspect(ctx, attached.Group(group))
	must(t, err)
	if info.Shards != 3 || info.Backlog != 0 {
		t.Errorf("%d shards and a backlog of %v, want 3 and 0", info.Shards, info.Backlog)
	}
	if settings := strings.Join(strings.Fields(administer(t, b, "getConsumerConfig", "-g", group)), ""); !strings.Contains(settings, "retryMaxTimes=7") {
		t.Errorf("the group's settings changed: %s", settings)
	}

	must(t, bus.Publish(ctx, attached, text("last"), text("last"), text("last")))
	for _, m := range peer(t, "consume", job{NameServer: b.Addr(brokers.Plain), Topic: topic, Group: group, Count: 3}).Messages {
		if string(m.Body) != "last" {
			t.Errorf("the library got %q, which Ferry had consumed", m.Body)
		}
	}
}

func TestAttachedGroupOnTwoTopics(t *testing.T) {
	t.Parallel()
	b, ctx := backend.Broker(t), testContext(t)
	owner, bus, group := open(t, scratch(b)), open(t, scratch(b)), unique("both")
	subs := map[core.Topic]*core.Subscription{}
	for _, topic := range []core.Topic{"a", "b"} {
		must(t, owner.Declare(ctx, topic.Group("own")))
		subs[topic] = subscribe(t, bus, core.AttachTopic(physical(t, owner, topic)).Group(group))
	}
	for topic, sub := range subs {
		must(t, owner.Publish(ctx, topic, onEveryShard(4)...))
		take(t, sub, 4)
	}
}

// The operator creates what Plan lists, and nothing else appears but the retry
// topic that the broker gives a group.
func TestVerifyWithObjectsMadeByHand(t *testing.T) {
	t.Parallel()
	b, ctx := backend.Broker(t), testContext(t)
	url := scratch(b, "topology=verify")
	namespace := url[strings.LastIndex(url, "=")+1:]
	bus := open(t, url)
	const jobs = core.Queue("jobs")
	plan, err := bus.Plan(jobs)
	must(t, err)

	_, err = bus.Subscribe(ctx, jobs)
	missing, ok := errors.AsType[*core.MissingError](err)
	if !ok {
		t.Fatalf("got %v, want a list of what is missing", err)
	}
	for _, o := range plan {
		if !slices.Contains(missing.Objects, o) && !strings.Contains(o.Name, "|replies|") {
			t.Errorf("%s %s is not listed as missing", o.Kind, o.Name)
		}
	}
	if made := objectsOf(t, b, namespace); len(made) > 0 {
		t.Fatalf("a failed Subscribe created %q", made)
	}

	var want []string
	var topics, groups []string
	for _, o := range plan {
		want = append(want, o.Kind+" "+o.Name)
		if queues, _, _ := strings.Cut(o.Settings, " "); o.Kind == "topic" {
			topics = append(topics, fmt.Sprintf(`{"topicName":%q,"readQueueNums":%s,"writeQueueNums":%[2]s,"perm":6}`, o.Name, queues))
		} else {
			groups = append(groups, fmt.Sprintf(`{"groupName":%q}`, o.Name))
		}
	}
	for command, list := range map[string][]string{"updateTopicList": topics, "updateSubGroupList": groups} {
		file := "/tmp/" + namespace + command
		_, err := b.Exec(ctx, "bash", "-c", `echo "$1" >"$2"`, "write", "["+strings.Join(list, ",")+"]", file)
		must(t, err)
		administer(t, b, command, "-b", b.RocketMQBrokerAddr(), "-f", file)
	}

	sub := subscribe(t, bus, jobs, core.Redelivery(core.Backoff{Attempts: 2, Initial: time.Millisecond}))
	must(t, bus.Publish(ctx, jobs, text("doomed")))
	for range 2 {
		d, err := sub.Receive(ctx)
		must(t, err)
		d.Fail(errors.New("no"))
	}
	take(t, subscribe(t, bus, core.DeadLetters(jobs)), 1)
	slices.Sort(want)
	if got := objectsOf(t, b, namespace); !slices.Equal(got, want) {
		t.Errorf("the broker has\n%q, want\n%q", got, want)
	}
}

func TestNothingOutlivesItsNamespace(t *testing.T) {
	t.Parallel()
	b, ctx := backend.Broker(t), testContext(t)
	url := scratch(b)
	namespace := url[strings.LastIndex(url, "=")+1:]
	bus := open(t, url)
	const orders = core.Topic("orders")
	billing := subscribe(t, bus, orders.Group("billing"))
	subscribe(t, bus, core.Inbox())
	before := objectsOf(t, b, namespace)
	live := subscribe(t, bus, orders.Live())
	subscribe(t, bus, core.Inbox())
	must(t, bus.Publish(ctx, orders, text("m")))
	take(t, live, 1)
	if after := objectsOf(t, b, namespace); len(before) != 5 || !slices.Equal(after, before) {
		t.Errorf("a live subscriber and an inbox turned\n%q into\n%q", before, after)
	}

	// A message wakes the pulls that the group's member left waiting on the broker.
	must(t, billing.Close(ctx))
	must(t, bus.Delete(ctx, orders.Group("billing")))
	must(t, bus.Publish(ctx, orders, onEveryShard(4)...))
	take(t, live, 4)
	if left := objectsOf(t, b, namespace); len(left) != 4 {
		t.Errorf("after deleting the group, the broker has %q", left)
	}

	must(t, bus.Close(ctx))
	must(t, core.DeleteNamespace(ctx, url))
	if left := objectsOf(t, b, namespace); len(left) > 0 {
		t.Errorf("left on the broker: %q", left)
	}
}

// objectsOf lists a namespace's topics and groups from the broker's own files.
func objectsOf(t *testing.T, b *brokers.Broker, namespace string) []string {
	t.Helper()
	// The broker rewrites a file in place, so a read counts only if it has the closing brace.
	const script = `until text=$(<"/home/rocketmq/ferry/store/config/$1") && [[ $text == *$'\n}' ]]; do sleep 0.05; done
		grep -oP "(?<=^\t\t\")ferry\|$2\|[^\"]*(?=\":\{)" <<<"$text"; true`
	var objects []string
	for kind, file := range map[string]string{"topic": "topics.json", "group": "subscriptionGroup.json"} {
		out, err := b.Exec(testContext(t), "bash", "-c", script, "list", file, namespace)
		must(t, err)
		for name := range strings.FieldsSeq(out) {
			objects = append(objects, kind+" "+name)
		}
	}
	slices.Sort(objects)
	return objects
}
