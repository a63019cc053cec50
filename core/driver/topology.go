package driver

// Kind tells destinations apart.
type Kind uint8

const (
	// Queue keeps each message for one of its consumers, from the first Send.
	// On a log it is a topic with one group that starts at the earliest offset.
	Queue Kind = iota + 1
	// Topic copies each message to every group and live subscriber.
	Topic
	// Reply is a private, temporary inbox. To Consume, its name is a fresh
	// "ferry.reply.<letters and digits>" that stays the same when the engine
	// rejoins. To Send, its name is a message's reply address: one given to
	// [Member.Ready], or whatever a plain client wrote.
	Reply
)

// Destination is where records are sent.
type Destination struct {
	Kind Kind
	// Name is a user's name, or one of the engine's, which start with "ferry:"
	// and have any length. See [Naming].
	Name string
	// Attached means that someone else owns the destination. Name, and the name
	// of any group on it, are the broker's own, outside the namespace.
	Attached bool
}

// Source is where records come from: a queue, an inbox, a group on a topic, or,
// with no group, the topic itself, which is consumed live.
type Source struct {
	Destination
	Group string
}

// Durable reports whether the source keeps messages while nobody reads.
func (s Source) Durable() bool { return s.Kind == Queue || s.Group != "" }

// Spec is the shape of a source. A group has the Shards and Shared of its topic.
type Spec struct {
	// Shards is the number of ordered parts, each claimed by one member at a
	// time. Declare returns the real number if the broker fixes it, as a log
	// does, and 1 for an attached destination on a queue broker. If it is 0 no
	// record names a shard, and a log picks its own number of partitions.
	Shards int
	// Shared says that records may have [AnyShard]. A queue broker keeps them
	// in one more queue, from which all members read. A log spreads them.
	Shared bool
	// Start is, on a log, where a group began, as a [Stats.Cursor].
	// Declare fills it if it is empty;
	// the engine stores the first one in the catalog and passes it ever after.
	// A member starts there wherever the broker has no offset for the group.
	Start string
	// Subjects, if any, are the patterns that a group or live subscriber wants.
	// A driver may use them to keep other messages off the wire.
	Subjects []string
	// StaleSubjects are patterns that the group used to have, with "#" for
	// none. Declare drops those not wanted now, after it has added Subjects.
	StaleSubjects []string
	// Owner is set on a queue of retries. A broker that bounds its destinations
	// charges this queue to the owner and never makes Send wait on it, because
	// only a finished Send lets the engine ack the original.
	Owner Destination
}

// Object is something on a broker, for operators who create it by hand.
type Object struct {
	// Kind is the broker's word for it, such as "topic" or "binding".
	Kind string `json:"kind"`
	// Name is its physical name.
	Name string `json:"name"`
	// Settings are what it must be created with.
	Settings string `json:"settings,omitempty"`
	// Permissions are the rights that Ferry needs on it once it exists.
	Permissions string `json:"permissions,omitempty"`
}
