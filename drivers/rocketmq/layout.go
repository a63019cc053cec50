package rocketmq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// layout fixes where a topic's shards are. Routes cannot, since they change
// whenever a broker is down or added, so the catalog keeps it.
type layout struct {
	Shards int    `json:"shards"`
	Parts  []part `json:"parts"`
}

type part struct {
	Broker string `json:"broker"`
	Queues int    `json:"queues"`
}

// planLayout gives every broker the same number of queues. The first shard's
// broker goes by the name, so that topics of one shard spread out.
func planLayout(name string, shards int, brokers []string) layout {
	l := layout{Shards: shards}
	first := driver.ShardOf(name, len(brokers))
	for _, broker := range slices.Concat(brokers[first:], brokers[:first]) {
		l.Parts = append(l.Parts, part{broker, (shards + len(brokers) - 1) / len(brokers)})
	}
	return l
}

// adoptLayout makes a shard of each queue that can be written.
func adoptLayout(route []remoting.Placement) layout {
	var l layout
	for _, p := range route {
		if p.Perm&remoting.Write != 0 && p.WriteQueues > 0 {
			l.Parts = append(l.Parts, part{p.Broker, p.WriteQueues})
			l.Shards += p.WriteQueues
		}
	}
	return l
}

// queues lists the first queue of each broker, then the second, and so on.
func (l layout) queues(topic string) []remoting.Queue {
	var queues []remoting.Queue
	for _, p := range l.Parts {
		queues = appendQueues(queues, topic, p.Broker, p.Queues)
	}
	slices.SortStableFunc(queues, func(a, b remoting.Queue) int { return cmp.Compare(a.QueueId, b.QueueId) })
	return queues
}

func appendQueues(queues []remoting.Queue, topic, broker string, n int) []remoting.Queue {
	for id := range n {
		queues = append(queues, remoting.Queue{Topic: topic, BrokerName: broker, QueueId: id})
	}
	return queues
}

// topic is a physical topic as last seen. Only its dealer changes.
type topic struct {
	name   string
	layout layout
	// shards has the queue of each shard. It is empty if nothing can be written.
	shards []remoting.Queue
	// open are the shards' queues on brokers that are up and take writes.
	open []remoting.Queue
	// queues are all that may hold messages, in the order of RocketMQ's clients.
	queues []remoting.Queue
	dealer dealer
}

func newTopic(name string, l layout, masters []string, route []remoting.Placement) *topic {
	t := &topic{name: name, layout: l, queues: l.queues(name)}
	t.shards = slices.Clone(t.queues[:min(l.Shards, len(t.queues))])
	t.open = slices.DeleteFunc(slices.Clone(t.shards), func(q remoting.Queue) bool {
		p, routed := placementOn(route, q.BrokerName)
		return !slices.Contains(masters, q.BrokerName) || routed && p.Perm&remoting.Write == 0
	})
	if len(t.open) == 0 {
		t.open = t.shards
	}
	for _, p := range route {
		if p.Perm&remoting.Read != 0 {
			t.queues = appendQueues(t.queues, name, p.Broker, p.ReadQueues)
		}
	}
	slices.SortFunc(t.queues, func(a, b remoting.Queue) int {
		return cmp.Or(strings.Compare(a.BrokerName, b.BrokerName), cmp.Compare(a.QueueId, b.QueueId))
	})
	t.queues = slices.Compact(t.queues)
	return t
}

func placementOn(route []remoting.Placement, broker string) (remoting.Placement, bool) {
	for _, p := range route {
		if p.Broker == broker {
			return p, true
		}
	}
	return remoting.Placement{}, false
}

func brokersOf(queues []remoting.Queue) []string {
	brokers := make([]string, len(queues))
	for i, q := range queues {
		brokers[i] = q.BrokerName
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}

func queuesOn(queues []remoting.Queue, broker string) []remoting.Queue {
	return slices.DeleteFunc(slices.Clone(queues), func(q remoting.Queue) bool { return q.BrokerName != broker })
}

func partitionOf(q remoting.Queue) logkit.Partition {
	return logkit.Partition{Broker: q.BrokerName, ID: int32(q.QueueId)}
}
