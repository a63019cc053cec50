package rocketmq

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

const (
	maxTopicName = 127
	// The broker adds a topic of this prefix and the name of each group that is joined.
	retryPrefix = "%RETRY%"
	// readerGroup is on every broker. Reading in its name leaves nothing behind.
	readerGroup = "TOOLS_CONSUMER"
	replyQueues = 4
)

var systemTopics = []string{
	"TBW102", "SCHEDULE_TOPIC_XXXX", "BenchmarkTest", "TRANS_CHECK_MAX_TIME_TOPIC",
	"SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT", "CHECKPOINT_TOPIC",
}

// names maps sources to topics and subscription groups.
type names struct {
	topics, groups   driver.Naming
	catalog, replies string
}

func newNames(namespace string) names {
	topics := driver.Naming{Namespace: namespace, Max: maxTopicName, Dot: "|", Keeps: func(name string) bool {
		return !strings.Contains(name, ".") && !strings.HasPrefix(strings.ToLower(name), "rmq_sys_") && !slices.Contains(systemTopics, name)
	}}
	groups := topics
	groups.Max -= len(retryPrefix)
	return names{topics: topics, groups: groups, catalog: groups.Derive("catalog"), replies: topics.Derive("replies")}
}

func (n names) topic(to driver.Destination) string {
	switch {
	case to.Kind == driver.Reply:
		return n.replies
	case to.Attached:
		return to.Name
	case to.Kind == driver.Queue:
		return n.topics.Derive("queue", to.Name)
	}
	return n.topics.Own("topic", to.Name)
}

// group is derived from the topic too, since RocketMQ wants all members of a
// group on the same topics, and deletes a group on all of them at once.
func (n names) group(src driver.Source) string {
	switch {
	case src.Kind == driver.Queue && src.Attached:
		return n.groups.Derive("attached", src.Name)
	case src.Kind == driver.Queue:
		return n.groups.Derive("queue", src.Name)
	case src.Attached:
		return src.Group
	}
	return n.groups.Derive("group", src.Name, src.Group)
}

// checkAttached refuses names that no RocketMQ topic or group can have.
func checkAttached(src driver.Source) error {
	if src.Attached && (!isName(src.Name) || src.Group != "" && !isName(src.Group)) {
		return driver.Refused(fmt.Errorf("%w: a name on RocketMQ has 1 to 255 bytes of A-Z a-z 0-9 _ - %% |", driver.ErrInvalid))
	}
	return nil
}

func isName(name string) bool {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-%|"
	return name != "" && len(name) <= 255 && strings.TrimLeft(name, allowed) == ""
}

func (d *rocketMQ) Objects(src driver.Source, spec driver.Spec) []driver.Object {
	switch {
	case src == driver.Source{}:
		return append(catalogObjects(d.names.catalog), d.topicObject(driver.Destination{Kind: driver.Reply}, spec))
	case src.Group != "":
		return []driver.Object{d.groupObject(src)}
	case src.Kind == driver.Queue:
		return []driver.Object{d.topicObject(src.Destination, spec), d.groupObject(src)}
	}
	return []driver.Object{d.topicObject(src.Destination, spec)}
}

func (d *rocketMQ) topicObject(to driver.Destination, spec driver.Spec) driver.Object {
	object := driver.Object{Kind: "topic", Name: d.names.topic(to), Permissions: "Pub to publish; Sub and Get to consume"}
	if !to.Attached {
		object.Settings = fmt.Sprintf("%d queues over all brokers, perm 6", d.queuesFor(to, spec))
	}
	return object
}

func (d *rocketMQ) groupObject(src driver.Source) driver.Object {
	return driver.Object{Kind: "group", Name: d.names.group(src), Settings: "on each broker of its topic", Permissions: "Sub and Get"}
}

func catalogObjects(name string) []driver.Object {
	return []driver.Object{
		{Kind: "topic", Name: name, Settings: "1 queue on one broker only, perm 6", Permissions: "Pub and Sub; Sub on the group " + readerGroup},
		{Kind: "group", Name: name, Settings: "on the broker of the topic of this name; never update it", Permissions: "Get and Create"},
	}
}

func (d *rocketMQ) queuesFor(to driver.Destination, spec driver.Spec) int {
	switch {
	case to.Kind == driver.Reply:
		return replyQueues
	case spec.Shards == 0:
		return d.cfg.Shards
	}
	return spec.Shards
}
