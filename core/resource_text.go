package core

import (
	"strings"

	"github.com/ferry/ferry/core/internal/names"
)

// NameOf returns the text form of a resource, which is the same on every
// backend: "queue:jobs", "topic:orders", "topic:orders:billing" (a group),
// "live:orders" or "dead:queue:jobs". An attached one starts with "attached-",
// and has its names query-escaped.
func NameOf(r Resource) string {
	switch r.(type) {
	case nil:
		return ""
	case inbox:
		return "inbox"
	case live:
		return strings.Replace(names.Format(locate(r)), "topic:", "live:", 1)
	}
	return names.Format(locate(r))
}

func (g group) String() string         { return NameOf(g) }
func (l live) String() string          { return NameOf(l) }
func (q priorityQueue) String() string { return NameOf(q) }

// ParseResource is the inverse of [NameOf].
func ParseResource(text string) (Resource, error) {
	if text == "inbox" {
		return inbox{}, nil
	}
	isLive := strings.HasPrefix(strings.TrimPrefix(text, "attached-"), "live:")
	if isLive {
		text = strings.Replace(text, "live:", "topic:", 1)
	}
	src, err := names.Parse(text)
	if err != nil {
		return nil, err
	}
	r := resourceOf(src)
	if _, err := resolve(r); err != nil {
		return nil, err
	}
	if !isLive {
		return r, nil
	}
	if topic, ok := r.(Topic); ok {
		return topic.Live(), nil
	}
	return nil, invalid("a live source has no group")
}

// ParseSource is [ParseResource] for something to consume.
func ParseSource(text string) (Source, error) {
	return parseAs[Source](text, "consumed; name a queue, a group (topic:NAME:GROUP) or live:NAME")
}

// ParseDestination is [ParseResource] for something to publish to.
func ParseDestination(text string) (Destination, error) {
	return parseAs[Destination](text, "published to; name a queue or a topic")
}

func parseAs[R Resource](text, advice string) (R, error) {
	r, err := ParseResource(text)
	as, ok := r.(R)
	if err == nil && !ok {
		err = invalid("%q cannot be %s", text, advice)
	}
	return as, err
}
