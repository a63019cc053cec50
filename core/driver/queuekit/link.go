// Package queuekit is what the drivers of queue brokers have in common.
//
// [Consume] implements [driver.Driver.Consume] over a [Link]. Records with no
// shard come from one queue that every member reads. Each shard is a queue that
// the broker gives to one consumer at a time. Members find each other on a
// transient broadcast and divide the shards evenly, but only balance depends on
// that: a member that hears nobody opens every shard, and waits its turn.
package queuekit

import (
	"context"
	"errors"

	"github.com/ferry/ferry/core/driver"
)

// ErrClaimLost marks a loss that concerns one consumer only, such as the
// broker's ack timeout. On a durable source, [Consume] opens that queue again
// and leaves the other claims alone.
var ErrClaimLost = errors.New("ferry: the broker took the claim back")

// Link is one member's access to one source. Its methods are called
// concurrently, and return soon after their context ends.
type Link interface {
	// Open starts a consumer on a shard's queue, or, for [driver.AnyShard], on
	// the shared queue. An attached queue, a live subscription and an inbox
	// are opened once, as AnyShard. Open does not wait for its turn on a shard:
	// until then the consumer just has nothing to fetch. ctx bounds only the call.
	//
	// The consumer calls lose as soon as the broker may have taken its records
	// back, whether or not a Fetch is waiting, but not because it was closed.
	Open(ctx context.Context, shard int, lose func(cause error)) (Consumer, error)

	// ReplyAddress is an inbox's address once it is open, and otherwise empty.
	ReplyAddress() string

	// Listen returns once Hear will get all that members of this source
	// announce. It, Hear and Announce are used only if there are several
	// shards. After [driver.ErrRefused] the member does without all three.
	Listen(ctx context.Context) error

	// Hear waits for the next announcement, which may be this member's own.
	// An error ends the membership.
	Hear(ctx context.Context) ([]byte, error)

	// Announce broadcasts a note that need not be stored. It may fail, or block
	// until ctx ends, but must not hold up this member's consumers meanwhile.
	Announce(ctx context.Context, note []byte) error

	// Close is called last, once, and releases what Listen made. If ctx has
	// ended it must still do so, but without waiting for the broker.
	Close(ctx context.Context)
}

// Consumer reads one queue.
type Consumer interface {
	driver.Feed

	// Close has the broker confirm the acks, and then gives the queue up so
	// that what was not acked returns in its order. It is called once, after
	// the last Fetch and Ack. ctx ends when the claim is lost, perhaps before
	// the call: Close must still release the queue, but without waiting.
	Close(ctx context.Context) error
}

// fetchBytes is about how much one Fetch hands over.
const fetchBytes = 1 << 20

// Fetch implements [driver.Feed.Fetch] over a buffered channel that is never closed.
func Fetch(ctx context.Context, from <-chan driver.Delivery, into []driver.Delivery) (int, error) {
	if err := ctx.Err(); err != nil || len(into) == 0 {
		return 0, err
	}
	select {
	case into[0] = <-from:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	n, size := 1, into[0].Record.Size()
	for ; n < len(into) && size < fetchBytes && len(from) > 0; n++ {
		into[n] = <-from
		size += into[n].Record.Size()
	}
	return n, nil
}
