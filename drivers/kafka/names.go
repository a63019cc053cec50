package kafka

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

const longestName = 249

// names maps Ferry's names to topics and groups.
type names struct {
	driver.Naming
	catalog, replies string
	// resolved holds the topic of each declared destination: see [names.spare].
	resolved sync.Map
}

func newNames(namespace string) *names {
	n := &names{Naming: driver.Naming{Namespace: namespace, Max: longestName, Keeps: func(name string) bool {
		// Kafka's own topics start with two underscores.
		return name != "." && name != ".." && !strings.HasPrefix(name, "__")
	}}}
	n.catalog, n.replies = n.Derive("catalog"), n.Derive("replies")
	return n
}

// topic returns the first choice of topic for a destination.
func (n *names) topic(d driver.Destination) string {
	switch {
	case d.Kind == driver.Reply:
		return n.replies
	case d.Attached:
		return d.Name
	case d.Kind == driver.Queue:
		return n.Derive("queue", d.Name)
	}
	return n.Own("topic", d.Name)
}

// spare returns the topic to use if the first choice cannot be created, or "".
// Kafka refuses a name that differs from another only in dots and underscores.
func (n *names) spare(d driver.Destination) string {
	if d.Kind != driver.Topic || d.Attached || n.topic(d) != d.Name || !strings.ContainsAny(d.Name, "._") {
		return ""
	}
	return n.Derive("topic", d.Name)
}

// group returns the consumer group of a durable source.
func (n *names) group(src driver.Source) string {
	switch {
	case src.Kind == driver.Queue && src.Attached:
		// It is one queue to all namespaces.
		return driver.Naming{Max: longestName}.Derive("attached-queue", src.Name)
	case src.Kind == driver.Queue:
		return n.topic(src.Destination)
	case src.Attached || n.Own("group", src.Group) == src.Group:
		return src.Group
	}
	return n.Derive("group", src.Name, src.Group)
}

// topicOf returns the topic that a destination has, or would first try to create.
func (c *client) topicOf(ctx context.Context, d driver.Destination) (string, error) {
	if topic, known := c.names.resolved.Load(d); known {
		return topic.(string), nil
	}
	return c.resolve(ctx, d)
}

// resolve prefers a spare that exists, since its rival may have been deleted since.
func (c *client) resolve(ctx context.Context, d driver.Destination) (string, error) {
	topic, spare := c.names.topic(d), c.names.spare(d)
	if spare == "" {
		return topic, nil
	}
	_, err := c.freshLayout(ctx, spare)
	switch {
	case err == nil:
		return spare, nil
	case errors.Is(err, errNoTopic), errors.Is(err, driver.ErrRefused):
		return topic, nil
	}
	return "", err
}

// replyAddress is what a requester puts in its messages.
func (n *names) replyAddress(inbox string) string { return n.replies + "/" + inbox }

// parseReplyAddress also takes the bare topic name that a plain client may write.
func parseReplyAddress(address string) (topic, inbox string) {
	topic, inbox, _ = strings.Cut(address, "/")
	return topic, inbox
}

// isReplyTopic recognises the topic of replies of any namespace.
func isReplyTopic(topic string) bool {
	end := strings.LastIndex(topic, "replies.")
	if end < len(driver.NamePrefix) {
		return false
	}
	namespace := strings.TrimSuffix(topic[len(driver.NamePrefix):end], ".")
	return topic == driver.Naming{Namespace: namespace, Max: longestName}.Derive("replies")
}
