package activemq

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ferry/ferry/core/driver"
)

const (
	queueScheme     = "queue://"
	topicScheme     = "topic://"
	tempQueueScheme = "temp-queue://"
	tempTopicScheme = "temp-topic://"

	// A stock broker copies what is sent to topic VirtualTopic.T into each
	// queue Consumer.G.VirtualTopic.T.
	virtualPrefix  = "VirtualTopic."
	consumerPrefix = "Consumer."

	// exclusiveOption asks the broker to feed one consumer of a queue at a time.
	exclusiveOption = "?consumer.exclusive=true"

	maxName = 200
)

// names maps Ferry's names to the broker's.
type names struct {
	queues, topics, groups driver.Naming
}

func newNames(namespace string) names {
	return names{
		queues: driver.Naming{Namespace: namespace, Max: maxName, Keeps: func(name string) bool {
			return hasNoEmptyWord(name) && !strings.HasPrefix(name, consumerPrefix) && !strings.HasPrefix(name, "ActiveMQ.")
		}},
		topics: driver.Naming{Namespace: namespace, Max: maxName, Keeps: hasNoEmptyWord},
		// A group is one word of its queue's name. The topic in that name has the namespace.
		groups: driver.Naming{Max: maxName, Dot: "~", Keeps: func(name string) bool { return !strings.Contains(name, ".") }},
	}
}

func hasNoEmptyWord(name string) bool { return !slices.Contains(strings.Split(name, "."), "") }

func (n names) catalog() string { return n.queues.Derive("catalog") }

// presence is the topic on which the members of a source find each other.
func (n names) presence(src driver.Source) string {
	return n.topics.Derive("members", src.Name, src.Group)
}

// layout is the broker's destinations behind a queue, a topic or a group.
type layout struct {
	scheme string
	// main has the records with no shard, and all records of an attached destination.
	main string
	// stem, followed by a number, names a shard. It is empty if attached.
	stem string
}

func (n names) layout(src driver.Source) layout {
	var l layout
	switch {
	case src.Kind == driver.Queue && src.Attached:
		return layout{scheme: queueScheme, main: strings.TrimSuffix(src.Name, exclusiveOption)}
	case src.Kind == driver.Queue:
		return layout{queueScheme, n.queues.Own("queue", src.Name), n.queues.Derive("shard", src.Name) + "."}
	case src.Attached:
		l = layout{scheme: topicScheme, main: src.Name}
	default:
		l = layout{topicScheme, virtualPrefix + n.topics.Own("topic", src.Name), virtualPrefix + n.topics.Derive("shard", src.Name) + "."}
	}
	switch {
	case src.Group == "":
		return l
	case src.Attached:
		return layout{scheme: queueScheme, main: consumerPrefix + src.Group + "." + l.main}
	}
	prefix := consumerPrefix + n.groups.Own("group", src.Group) + "."
	return layout{queueScheme, prefix + l.main, prefix + l.stem}
}

func (l layout) name(shard int) string {
	if shard == driver.AnyShard || l.stem == "" {
		return l.main
	}
	return l.stem + strconv.Itoa(shard)
}

func (l layout) address(shard int) string { return l.scheme + l.name(shard) }

// all lists the names that spec calls for, the main one first.
func (l layout) all(spec driver.Spec) []string {
	if l.stem == "" {
		return []string{l.main}
	}
	var all []string
	if spec.Shared || spec.Shards == 0 {
		all = append(all, l.main)
	}
	for shard := range spec.Shards {
		all = append(all, l.name(shard))
	}
	return all
}

// composite makes a list of one. The broker attaches a consumer to the members
// of a list that exist, now or later, and creates none of them.
func composite(name string) string { return name + "," }

// isSingle reports whether the broker reads name as one destination and
// nothing else: no wildcard, list or option.
func isSingle(name string) bool {
	return name != "" && name == strings.TrimSpace(name) && !strings.ContainsAny(name, "*>,?") &&
		!strings.ContainsFunc(name, unicode.IsControl) && survives(name)
}

// checkAttached refuses a broker's name that would mean something else to the broker.
func (n names) checkAttached(src driver.Source) error {
	switch l := n.layout(src); {
	case !src.Attached:
	case !isSingle(l.main):
		return invalid("%q must name one ActiveMQ destination, with none of * > , ? and no space at its ends", l.main)
	case strings.Contains(src.Group, "."):
		return invalid("group %q on an ActiveMQ topic must have no dot; attach its queue with AttachQueue instead", src.Group)
	case src.Group != "" && !strings.HasPrefix(src.Name, virtualPrefix):
		return invalid("ActiveMQ has groups only on topics named %s*, so read %q live, or attach a queue that the broker copies it to",
			virtualPrefix, src.Name)
	}
	return nil
}

// qualify returns a reply address as the broker writes it, if it names one destination.
func qualify(address string) (qualified string, ok bool) {
	for _, scheme := range []string{tempQueueScheme, queueScheme, topicScheme, tempTopicScheme} {
		if name, found := strings.CutPrefix(address, scheme); found {
			return address, isSingle(name)
		}
	}
	return queueScheme + address, isSingle(address)
}

func isTemporary(address string) bool {
	return strings.HasPrefix(address, tempQueueScheme) || strings.HasPrefix(address, tempTopicScheme)
}
