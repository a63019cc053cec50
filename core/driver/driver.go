// Package driver defines what a backend implements.
//
// A driver moves batches, grants exclusive claims on shards, settles messages
// and manages topology. Everything else that the contract promises is the
// engine's work. In particular, retries, dead letters, priorities and long
// delays are built by the engine from ordinary queues, so a driver never sees
// them as such.
//
// Every method of a [Driver] may be called concurrently, and returns soon after
// its context ends, even on a socket that has stopped moving. A driver does not
// reconnect in the background: a call that finds its connection broken fails,
// the engine backs off and calls again, and that call dials anew. No error may
// show a secret.
package driver

import (
	"context"
	"time"
)

// Driver is an open connection to one namespace of one broker.
type Driver interface {
	// Traits describes the backend. It does not block and never changes.
	Traits() Traits

	// Declare makes a queue, a topic or a group exist, and returns the spec as
	// the broker has it. It is idempotent, and may race with itself in other
	// processes. A topic is declared before its groups. When it returns, what
	// is sent is kept for the queue or group.
	//
	// It never creates an attached destination, and under [Config.Verify] it
	// creates nothing: it returns a [*MissingError] with all that is absent.
	Declare(ctx context.Context, src Source, spec Spec) (Spec, error)

	// Objects lists what Declare needs on the broker for src, its main object
	// first. For the zero Source it lists what the namespace as a whole needs,
	// such as the catalog. It does not block.
	Objects(src Source, spec Spec) []Object

	// Send stores records, in order within each shard, and blocks until the
	// broker has confirmed all of them at its durable setting. The engine has
	// declared the destination (unless it is a [Reply]), runs one Send at a
	// time for it (but see [Traits.Overlap]), and resends what fails. Records
	// never change, so the driver may keep them, but not the slice.
	//
	// An error applies to every record unless it is a [SendErrors]. See
	// [ErrRefused] and [ErrNotSent]; any other error means "may be stored".
	// Sending to a topic with no group, or to an inbox that is gone, succeeds.
	Send(ctx context.Context, to Destination, spec Spec, records []*Record) error

	// Consume joins a source as one member, and blocks while it is one. After
	// req.Stop closes, it waits for its [Member.Serve] calls, has the broker
	// confirm their acks, leaves so that other members take over at once, and
	// returns nil. When ctx ends or the connection fails, it marks its claims
	// lost, waits for Serve, and returns the cause. The engine then declares
	// the source again and rejoins. An inbox is never declared.
	Consume(ctx context.Context, req Membership, member Member) error

	// AppendCatalog adds a small entry to the namespace's catalog and blocks
	// until it is durable. The catalog is a list that only grows, never
	// expires, and has one order for all readers. It is created on first use.
	// Appending an entry twice is harmless.
	AppendCatalog(ctx context.Context, entry []byte) error

	// ReadCatalog returns the whole catalog, with every entry whose append had
	// returned, in any process, before the call. It is called often, so it
	// should fetch only what is new. The engine does not change the result.
	// Under [Config.Verify], an absent catalog is a [*MissingError].
	//
	// If beyond is not negative, it first waits until there may be more than
	// that many entries. A driver that cannot be notified waits [PollInterval].
	ReadCatalog(ctx context.Context, beyond int) ([][]byte, error)

	// Inspect reports on a declared queue, topic or group.
	Inspect(ctx context.Context, src Source, spec Spec) (Stats, error)

	// Peek shows visit the waiting records of a queue, oldest first within a
	// shard, until it returns false or there are no more. It consumes none.
	Peek(ctx context.Context, src Source, spec Spec, visit func(*Record) bool) error

	// Purge discards what waits for a queue or group that has no members. Here
	// and below the engine checks that with Inspect; a driver that cannot count
	// members returns [ErrInUse] itself.
	Purge(ctx context.Context, src Source, spec Spec) error

	// Seek moves a group that has no members. It needs [Traits.Replay].
	Seek(ctx context.Context, src Source, spec Spec, to Position) error

	// Delete removes a queue or group that has no members, or a topic that has
	// no groups. What is already gone is no error. For the zero Source it removes
	// what Objects lists for that, and only Close follows. It needs [Traits.Delete].
	Delete(ctx context.Context, src Source, spec Spec) error

	// Ping makes one round trip to the broker.
	Ping(ctx context.Context) error

	// Close is called once, after every other call has returned. It leaves no
	// goroutine or socket. When ctx ends, it drops connections without goodbye.
	Close(ctx context.Context) error
}

// PollInterval is how long ReadCatalog waits on a broker that cannot notify it.
// It is part of the lateness of a destination's first delayed message.
const PollInterval = 500 * time.Millisecond

// Traits are the fixed properties of a backend.
type Traits struct {
	// Replay and Delete say whether Seek and Delete work.
	Replay, Delete bool
	// MaxDelay is how far ahead the broker's own timers reach. If it is not
	// zero, Send holds each record back until its Due. The engine covers longer
	// delays, and waits out whatever is left of one that ends early.
	MaxDelay time.Duration
	// Overlap lets the engine run two Sends at once for a destination, of which one
	// has only records with no key. It is for a broker that is quicker that way.
	Overlap bool
	// ShardOf replaces [ShardOf] if it is not nil.
	ShardOf func(key string, shards int) int
	// TrySend is for a backend that can confirm without waiting. It does what
	// Send does and returns true, or stores nothing and returns false, and then
	// the engine uses Send. It runs on publishers' goroutines, concurrently
	// with anything, and never blocks. It may be nil.
	TrySend func(to Destination, records []*Record) bool
}

// Unknown stands for a figure that the broker does not give.
const Unknown = -1

// Stats are the figures of a source. Each may be [Unknown].
type Stats struct {
	// Backlog counts unsettled messages. It may leave out those that a member holds.
	Backlog int64
	// Consumers counts members.
	Consumers int64
	// Published counts all that the destination ever stored.
	Published int64
	// Cursor is where a group stands, in a form that Seek takes.
	// It is empty without [Traits.Replay].
	Cursor string
}

// Position is a place in a topic: a cursor, or else the first message stored at
// or after a time, or else (the zero value) the earliest message.
type Position struct {
	Cursor string
	Time   time.Time
}
