package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
)

// Ferry and sarama each lead the group in turn, and neither repeats the other's work.
func TestRebalancingBesidePlainMembers(t *testing.T) {
	for rebalance, strategy := range map[string]sarama.BalanceStrategy{
		"cooperative": sarama.NewBalanceStrategyCooperativeSticky(),
		"range":       sarama.NewBalanceStrategyRange(),
		"roundrobin":  sarama.NewBalanceStrategyRoundRobin(),
	} {
		t.Run(rebalance, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			bus, topic := s.open("shards=6", "rebalance="+rebalance), core.Topic(s.name)
			var seen tally
			var want []string
			step := func(shares ...int) {
				t.Helper()
				if assignor := s.plain.awaitShares(t, s.name, s.name, shares...); assignor != strategy.Name() {
					t.Fatalf("the assignor is %s", assignor)
				}
				msgs, bodies := series(fmt.Sprint(len(want)), 60, 0)
				want = append(want, bodies...)
				s.publish(bus, topic, msgs...)
				seen.await(t, len(want))
			}
			first := s.handle(bus, topic.Group(s.name), seen.handle)
			step(6)
			plain := s.plain.join(t, s.name, s.name, strategy, &seen)
			step(3, 3)
			first()
			step(6)
			s.handle(bus, topic.Group(s.name), seen.handle)
			s.handle(bus, topic.Group(s.name), seen.handle)
			step(2, 2, 2)
			plain()
			step(3, 3)
			seen.exactly(t, want)
		})
	}
}

func TestARevokedClaimIsDrained(t *testing.T) {
	for _, rebalance := range []string{"cooperative", "range", "roundrobin"} {
		t.Run(rebalance, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			const session = 3 * time.Second
			bus, topic := s.open("shards=2", "rebalance="+rebalance, "session_timeout="+session.String()), core.Topic(s.name)
			var started, seen tally
			gate := make(chan struct{})
			slow := func(ctx context.Context, m *core.Message) error {
				started.add(string(m.Body))
				select {
				case <-gate:
				case <-ctx.Done():
					t.Error("a slow handler lost its claim")
				}
				return seen.handle(ctx, m)
			}
			s.handle(bus, topic.Group(s.name), slow)
			msgs, bodies := series("m", 2, 0) // one in each partition
			s.publish(bus, topic, msgs...)
			started.await(t, 2)
			s.handle(bus, topic.Group(s.name), slow)
			time.Sleep(session + time.Second) // The point is to outlast the session.
			close(gate)
			s.plain.awaitShares(t, s.name, s.name, 1, 1)
			msgs, later := series("later", 2, 0)
			s.publish(bus, topic, msgs...)
			seen.await(t, 4)
			started.exactly(t, append(bodies, later...))
		})
	}
}

func TestAnotherRebalanceOptionIsRefused(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	group := core.Topic(s.name).Group(s.name)
	s.subscribe(s.open("rebalance=range"), group)
	if _, err := s.open().Subscribe(s.ctx, group); !errors.Is(err, core.ErrRefused) || !strings.Contains(err.Error(), "option rebalance") {
		t.Errorf("got %v, want a refusal that names the option", err)
	}
}

func TestOffsetsPassBetweenFerryAndPlainGroups(t *testing.T) {
	for kind, topicOf := range map[string]func(string) core.Topic{"own": func(name string) core.Topic { return core.Topic(name) }, "attached": core.AttachTopic} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.plain.create(t, s.name, 3)
			bus, topic := s.open(), topicOf(s.name)
			feed := func(prefix string, n int) []string {
				msgs, bodies := series(prefix, n, 0)
				s.publish(bus, topic, msgs...)
				return bodies
			}
			plainReads := func(bodies []string) {
				var seen tally
				stop := s.plain.join(t, s.name, s.name, sarama.NewBalanceStrategyRange(), &seen)
				seen.await(t, len(bodies))
				stop()
				seen.exactly(t, bodies)
			}
			plainReads(feed("before", 2)) // One partition is left with no offset.
			s.holdsExactly(bus, topic.Group(s.name), feed("between", 9)...)
			plainReads(feed("after", 9))
		})
	}
}

func TestAcksBeyondTheCommitPointAreKept(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus, queue := s.open("shards=1"), core.Queue(s.name)
	msgs, _ := series("m", 100, 0)
	s.publish(bus, queue, msgs...)
	sub := s.subscribe(bus, queue, core.Concurrency(100))
	var left []string
	for i := range msgs {
		if d := s.receive(sub); i%3 == 0 {
			left = append(left, string(d.Body))
		} else {
			d.Ack()
		}
	}
	must(t, sub.Close(s.ctx))
	info, err := bus.Inspect(s.ctx, queue)
	must(t, err)
	waiting, err := bus.Peek(s.ctx, queue, 100)
	must(t, err)
	if int(info.Backlog) != len(left) || len(waiting) != len(left) {
		t.Errorf("a backlog of %d, and %d to peek at; want %d", info.Backlog, len(waiting), len(left))
	}
	s.holdsExactly(s.open(), queue, left...)
}

func TestForgottenOffsets(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus, topic := s.open(), core.Topic(s.name)
	s.publish(bus, topic, text("before the group"))
	must(t, bus.Declare(s.ctx, topic.Group(s.name)))
	s.publish(bus, topic, text("read"))
	s.holdsExactly(bus, topic.Group(s.name), "read")
	s.publish(bus, topic, text("unread"))
	must(t, s.plain.administer(func(admin sarama.ClusterAdmin) error { return admin.DeleteConsumerGroup(s.name) }))
	s.holdsExactly(s.open(), topic.Group(s.name), "read", "unread")
}

func TestRetentionGapOfAQueue(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus, queue := s.open("shards=1"), core.Queue(s.name)
	msgs, _ := series("deleted", 5, 0)
	s.publish(bus, queue, msgs...)
	must(t, s.plain.trim(s.physical(bus, queue)))
	s.publish(bus, queue, text("kept"))
	var seen, gaps tally
	for n := range 2 { // The second member has nothing to report.
		stop := s.handle(bus, queue, seen.handle, core.OnGap(func(reason error) { gaps.add(reason.Error()) }))
		seen.await(t, n+1)
		gaps.await(t, 1)
		stop()
		s.publish(bus, queue, text("later"))
	}
	seen.exactly(t, []string{"kept", "later"})
	if all := gaps.all(); len(all) != 1 || !strings.Contains(all[0], "offsets 0 to 4") {
		t.Errorf("the gaps are %q", all)
	}
}

func TestOneGroupOnSeveralTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bus := s.open()
	busy, quiet, foreign := core.Topic(s.name+"-busy"), core.Topic(s.name+"-quiet"), s.name+"-foreign"
	var seen tally
	s.handle(bus, busy.Group(s.name), seen.handle)
	if err := bus.Purge(s.ctx, busy.Group(s.name)); !errors.Is(err, core.ErrInUse) {
		t.Errorf("purging under a member: got %v, want ErrInUse", err)
	}

	// Kafka's group now has a member, and takes no offsets from outside.
	group := quiet.Group(s.name)
	must(t, bus.Declare(s.ctx, group))
	s.publish(bus, quiet, text("purged"))
	must(t, bus.Purge(s.ctx, group))
	s.publish(bus, quiet, text("kept"))
	s.holdsExactly(bus, group, "kept")
	must(t, bus.Seek(s.ctx, group, core.Earliest()))
	s.holdsExactly(bus, group, "purged", "kept")
	must(t, bus.Delete(s.ctx, group))

	s.plain.create(t, foreign, 2)
	attached := core.AttachTopic(foreign)
	s.publish(bus, attached, text("too early"))
	must(t, bus.Declare(s.ctx, attached.Group(s.name)))
	s.publish(bus, attached, text("in time"))
	s.holdsExactly(s.open(), attached.Group(s.name), "in time")

	msgs, bodies := series("m", 8, 0)
	s.publish(bus, busy, msgs...)
	seen.await(t, len(msgs))
	seen.exactly(t, bodies)
}

func TestAddedPartitionsAreRead(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.plain.create(t, s.name, 1)
	bus, topic := s.open(), core.AttachTopic(s.name)
	var grouped, live tally
	s.handle(bus, topic.Group(s.name), grouped.handle)
	s.handle(bus, topic.Live(), live.handle)
	must(t, s.plain.administer(func(admin sarama.ClusterAdmin) error { return admin.CreatePartitions(s.name, 2, nil, false) }))
	eventually(t, "the new partition", func() bool {
		_, end, err := s.plain.extent(s.name)
		return err == nil && len(end) == 2
	})
	conf := s.plain.config()
	conf.Producer.Partitioner = sarama.NewManualPartitioner
	must(t, s.plain.produce(conf, &sarama.ProducerMessage{Topic: s.name, Partition: 1, Value: sarama.StringEncoder("new")}))
	eventually(t, "both subscribers", func() bool { return slices.Contains(grouped.all(), "new") && slices.Contains(live.all(), "new") })
}
