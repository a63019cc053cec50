package rabbitmq

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// checkNames guards the names that are taken as given. The client library would
// cut a long one short, and the broker reads an empty one as "the last queue".
func checkNames(src driver.Source) error {
	if (src.Attached || src.Kind == driver.Reply) && (src.Name == "" || len(src.Name) > maxShort || len(src.Group) > maxShort) {
		return driver.Refused(fmt.Errorf("%w: a RabbitMQ name has 1 to %d bytes", driver.ErrInvalid, maxShort))
	}
	return nil
}

func (r *rabbit) exchangeName(topic driver.Destination) string {
	if topic.Attached {
		return topic.Name
	}
	return r.names.Own("topic", topic.Name)
}

// queueName names a shard's queue or, for AnyShard, the shared one.
func (r *rabbit) queueName(src driver.Source, shard int) string {
	switch {
	case src.Attached && src.Group != "":
		return src.Group
	case src.Attached || src.Kind == driver.Reply:
		return src.Name
	case src.Kind == driver.Queue && shard == driver.AnyShard:
		return r.names.Own("queue", src.Name)
	case shard == driver.AnyShard:
		return r.derive(src)
	}
	return r.derive(src, "shard-"+strconv.Itoa(shard))
}

// queueNames lists the queues of a durable source, the shared one first.
func (r *rabbit) queueNames(src driver.Source, spec driver.Spec) []string {
	var names []string
	for _, shard := range shardsOf(src, spec) {
		names = append(names, r.queueName(src, shard))
	}
	return names
}

func shardsOf(src driver.Source, spec driver.Spec) []int {
	if !src.Durable() {
		return nil
	}
	if src.Attached {
		return []int{driver.AnyShard}
	}
	var shards []int
	// A group always has a shared queue, for what plain clients publish.
	if spec.Shared || src.Group != "" {
		shards = append(shards, driver.AnyShard)
	}
	for shard := range spec.Shards {
		shards = append(shards, shard)
	}
	return shards
}

// derive names something that belongs to a queue or a group.
func (r *rabbit) derive(src driver.Source, role ...string) string {
	if src.Kind == driver.Queue {
		return r.names.Derive(append([]string{"queue", src.Name}, role...)...)
	}
	return r.names.Derive(append([]string{"group", src.Name, src.Group}, role...)...)
}

// bindingKeys turns subject patterns into the keys of a topic exchange. For one
// that RabbitMQ may refuse it binds everything, and leaves the rest to the engine.
func bindingKeys(patterns []string) []string {
	const everything, maxHashes = "#", 2
	if len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool {
		return len(p) > maxShort || strings.Count(p, "#") > maxHashes || strings.ContainsAny(p, "\r\n")
	}) {
		return []string{everything}
	}
	return slices.Compact(slices.Sorted(slices.Values(patterns)))
}
