package kafka_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
)

func TestDotsAndUnderscores(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	names := []string{s.name + "_b", s.name + ".b", s.name + ".c", s.name + "_c"}
	group := func(name string) core.Source { return core.Topic(name).Group(name) }
	for _, name := range names {
		must(t, s.open().Declare(s.ctx, group(name)))
		s.publish(s.open(), core.Topic(name), text(name))
	}
	for _, first := range []string{names[0], names[2]} {
		if all, err := s.plain.dump(s.ctx, first); err != nil || len(all) != 1 || string(all[0].Value) != first {
			t.Errorf("%s did not keep its name: %d records, %v", first, len(all), err)
		}
	}
	s.holdsExactly(s.open(), group(names[2]), names[2])
	s.publish(s.open("topology=verify"), core.Topic(names[3]), text("verified"))
	s.holdsExactly(s.open(), group(names[3]), names[3], "verified")

	// The later of a pair stays where it is, even once its name has come free.
	must(t, s.open().Delete(s.ctx, core.Topic(names[0])))
	s.holdsExactly(s.open(), group(names[1]), names[1])
}

func TestCreatedTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus := s.open("namespace="+s.name, "shards=3")
	must(t, bus.Declare(s.ctx, core.Queue("jobs")))
	if _, end, err := s.plain.extent(s.physical(bus, core.Queue("jobs"))); err != nil || len(end) != 3 {
		t.Errorf("%d partitions, %v", len(end), err)
	}
	objects, err := bus.Plan(core.Queue("jobs"))
	must(t, err)
	catalog := objects[slices.IndexFunc(objects, func(o core.Object) bool { return strings.Contains(o.Name, ".catalog.") })]
	replies, _, _ := strings.Cut(s.subscribe(bus, core.Inbox()).ReplyAddress(), "/")
	for topic, want := range map[string]string{catalog.Name: "-1", replies: "600000"} {
		if got := s.plain.setting(t, topic, "retention.ms"); got != want {
			t.Errorf("%s has retention.ms=%s, want %s", topic, got, want)
		}
	}
	if err := s.open("replication=2").Declare(s.ctx, core.Queue(s.name)); !errors.Is(err, core.ErrRefused) || !errors.Is(err, sarama.ErrInvalidReplicationFactor) {
		t.Errorf("two replicas on one broker: got %v", err)
	}
}

func TestMaxBody(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	body := make([]byte, 5_000_000)
	rand.Read(body)
	small, large := s.open(), s.open("max_body=5000000", "compression=snappy")
	older, fresh := core.Queue(s.name), core.Queue(s.name+"-fresh")
	must(t, small.Declare(s.ctx, older))
	for _, queue := range []core.Queue{older, fresh} {
		s.publish(large, queue, &core.Message{Body: body})
		// A consumer with the default limit can still read and dead-letter it.
		s.receive(s.subscribe(small, queue)).Fail(core.Permanent(errors.New("no")))
		if d := s.receive(s.subscribe(small, core.DeadLetters(queue))); !bytes.Equal(d.Body, body) {
			t.Errorf("%s: the body changed", queue)
		}
	}
}

func TestBatchesAreSplitToFitTheTopic(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.plain.create(t, s.name, 1, "max.message.bytes", "10000")
	msgs, bodies := series(strings.Repeat("x", 500), 200, 1)
	const tooLarge = 77
	msgs[tooLarge].Body = make([]byte, 20_000)
	s.refusesOnly(msgs, bodies, tooLarge)
	if limit := s.plain.setting(t, s.name, "max.message.bytes"); limit != "10000" {
		t.Errorf("the owner's limit became %s", limit)
	}
}

func TestAnInvalidRecordHarmsNoOther(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.plain.create(t, s.name, 1, "cleanup.policy", "compact")
	msgs, bodies := series("m", 20, 20)
	const keyless = 7
	msgs[keyless].Key = ""
	s.refusesOnly(msgs, bodies, keyless)
}

// refusesOnly publishes to a topic of one partition, which must take all messages but one, in order.
func (s *scene) refusesOnly(msgs []*core.Message, bodies []string, bad int) {
	s.Helper()
	err := s.open().Publish(s.ctx, core.Topic(s.name), msgs...)
	failure, ok := errors.AsType[*core.PublishError](err)
	if !ok {
		s.Fatalf("got %v, want a PublishError", err)
	}
	for i, result := range failure.Results {
		if i == bad && result.Outcome != core.Refused || i != bad && result.Outcome != core.Stored {
			s.Fatalf("message %d: %v, %v", i, result.Outcome, result.Err)
		}
	}
	all, err := s.plain.dump(s.ctx, s.name)
	must(s.T, err)
	if !slices.EqualFunc(all, slices.Delete(bodies, bad, bad+1), func(m *sarama.ConsumerMessage, body string) bool { return string(m.Value) == body }) {
		s.Errorf("the topic holds %d records, or they are out of order", len(all))
	}
}

func TestPublishingOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus, queue := s.open(), core.Queue(s.name)
	msgs, _ := series("old", 10, 0)
	s.publish(bus, queue, msgs...)
	other := s.open()
	must(t, other.Delete(s.ctx, queue))
	must(t, other.Declare(s.ctx, queue))
	// The publisher's sequence numbers are now unknown to the broker.
	msgs, bodies := series("new", 10, 0)
	s.publish(bus, queue, msgs...)
	s.holdsExactly(other, queue, bodies...)
}
