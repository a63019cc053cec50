package core

import (
	"strings"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
)

// Resource is any [Destination] or [Source]. Resources can be compared with ==.
type Resource interface{ resource() }

// Destination is where messages are published: a [Queue], a [Topic] or a [ReplyTo].
type Destination interface {
	Resource
	destination()
}

// Source is where messages come from: a [Queue], a [Topic.Group], a [Topic.Live]
// feed or an [Inbox].
type Source interface {
	Resource
	source()
}

// Queue gives each message to one of its consumers, and keeps messages from the
// first publish. A name has 1 to 100 bytes of A-Z a-z 0-9 . _ - and does not
// start with "ferry.". So do the names of topics and groups.
type Queue string

// Topic gives each message to all of its groups and live subscribers.
type Topic string

type (
	group struct {
		topic Topic
		name  string
	}
	live          struct{ topic Topic }
	priorityQueue struct{ queue Queue }
	replyAddress  string
	inbox         struct{}
)

// Group is a source that gets every message of the topic, from the moment that
// it is first declared or subscribed to, and gives each to one of its members.
func (t Topic) Group(name string) Source { return group{t, name} }

// Live is a source that gets the topic's messages only while it is subscribed.
// It has no redelivery and no dead letters. See [OnGap].
func (t Topic) Live() Source { return live{t} }

// WithPriorities is q, able to take [High] messages from the moment that this
// source is first declared or subscribed to.
func (q Queue) WithPriorities() Source { return priorityQueue{q} }

// Inbox is a source of replies, new and private for each subscription.
// See [Subscription.ReplyAddress].
func Inbox() Source { return inbox{} }

// ReplyTo is the inbox with the given address, usually a request's ReplyTo.
func ReplyTo(address string) Destination { return replyAddress(address) }

const attachedPrefix = driver.EnginePrefix + "attached:"

// AttachQueue is a queue that someone else has made, by the broker's own name
// for it. Ferry never creates, changes or deletes it.
func AttachQueue(name string) Queue { return Queue(attachedPrefix + name) }

// AttachTopic is a topic or exchange that someone else has made, by the broker's
// own name for it. The names of its groups are the broker's own too.
func AttachTopic(name string) Topic { return Topic(attachedPrefix + name) }

func (Queue) resource()           {}
func (Queue) destination()        {}
func (Queue) source()             {}
func (Topic) resource()           {}
func (Topic) destination()        {}
func (group) resource()           {}
func (group) source()             {}
func (live) resource()            {}
func (live) source()              {}
func (priorityQueue) resource()   {}
func (priorityQueue) source()     {}
func (replyAddress) resource()    {}
func (replyAddress) destination() {}
func (inbox) resource()           {}
func (inbox) source()             {}

// IsLive reports whether s comes from [Topic.Live].
func IsLive(s Source) bool {
	_, ok := s.(live)
	return ok
}

// locate returns the driver's form of r, valid or not. It switches on the type,
// where a method would make every Publish allocate for its destination.
func locate(r Resource) driver.Source {
	switch r := r.(type) {
	case Queue:
		return located(driver.Queue, string(r), "")
	case Topic:
		return located(driver.Topic, string(r), "")
	case group:
		return located(driver.Topic, string(r.topic), r.name)
	case live:
		return located(driver.Topic, string(r.topic), "")
	case priorityQueue:
		return located(driver.Queue, string(r.queue), "")
	case replyAddress:
		return driver.Source{Destination: driver.Destination{Kind: driver.Reply, Name: string(r)}}
	case inbox:
		return driver.Source{Destination: driver.Destination{Kind: driver.Reply, Name: driver.NamePrefix + "reply." + NewID()}}
	}
	return driver.Source{}
}

func located(kind driver.Kind, name, group string) driver.Source {
	name, attached := strings.CutPrefix(name, attachedPrefix)
	return driver.Source{Destination: driver.Destination{Kind: kind, Name: name, Attached: attached}, Group: group}
}

// resolve is locate, for a resource whose names are valid.
func resolve(r Resource) (driver.Source, error) {
	src := locate(r)
	if src.Kind == 0 {
		return src, invalid("no queue, topic or group was given")
	}
	if role, _ := names.RoleOf(src.Destination); role == names.Dead {
		return names.Parse(names.Format(src))
	}
	if err := names.Check(src.Destination, src.Name); err != nil {
		return src, err
	}
	if _, grouped := r.(group); grouped {
		return src, names.Check(src.Destination, src.Group)
	}
	return src, nil
}

// resourceOf is the inverse of locate.
func resourceOf(src driver.Source) Resource {
	name := src.Name
	if src.Attached {
		name = attachedPrefix + name
	}
	switch {
	case src.Kind == driver.Queue:
		return Queue(name)
	case src.Kind == driver.Reply:
		return replyAddress(name)
	case src.Group != "":
		return group{Topic(name), src.Group}
	}
	return Topic(name)
}
