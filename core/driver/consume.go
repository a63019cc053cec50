package driver

import "context"

// Membership is a request to consume.
type Membership struct {
	Source Source
	Spec   Spec
	// Window is how many unsettled records one claim must be able to hand out.
	// The driver buffers at most about that many more, or up to 2 MiB of a shard.
	Window int
	// Reach, if it is more, is how many the driver may buffer while they are acked
	// so quickly that other members could not do better.
	Reach int
	// Stop closes when the member should leave in good order. The engine ends
	// its Serve calls by itself then.
	Stop <-chan struct{}
}

// Member is the engine's side of [Driver.Consume]. Its methods may be called
// concurrently, and only until Consume returns.
type Member interface {
	// Ready is called once, when the broker knows of the member. A live
	// subscriber or an inbox misses nothing that is sent afterwards. The
	// argument is an inbox's reply address, of at most 255 bytes.
	Ready(replyAddress string)

	// Serve works on a claim, on a goroutine of the driver's. It returns soon
	// after the claim is lost; or, after it is revoked, once the work in hand
	// is finished. No Ack follows. Unless the claim was lost, the driver then
	// has the broker confirm its acks, and only then gives the shard up. What
	// was not acked goes to the next owner, in its order.
	Serve(Claim)

	// Gap reports that messages were or may have been missed, as when retention
	// deleted them unread or a live subscriber fell behind.
	Gap(reason error)
}

// Claim is the right to read one shard, which no other member has meanwhile, or
// a share of the records that have no shard.
type Claim struct {
	Feed Feed
	// Revoked ends when the driver wants the claim back, for another member.
	Revoked context.Context
	// Lost ends when the broker may have given the records to another member.
	// The engine cancels their handlers.
	Lost context.Context
}

// Feed is the records of one claim.
type Feed interface {
	// Fetch blocks until there are records, and fills the start of into with
	// those at hand, in order, stopping once it has about 1 MiB. One goroutine
	// calls it, whenever the engine has room, which may be never: the claim must
	// stay alive without it. ctx ends when the claim is revoked or lost. Any
	// other error loses the claim: Serve returns, and Consume must fail.
	Fetch(ctx context.Context, into []Delivery) (int, error)

	// Ack settles one delivery. Acks come in any order, one at a time, and
	// concurrently with Fetch. It is called under the engine's lock, so it must
	// not block or call back: it notes the ack, and the driver sends it within
	// about 100 ms, never ahead of an earlier delivery's that was noted earlier.
	// On a lost claim it does nothing. Live and inbox deliveries are acked too,
	// to give credit.
	Ack(receipt uint64)
}

// Delivery is a record in a member's hands.
type Delivery struct {
	// Record is never changed by the engine, nor afterwards by the driver.
	Record *Record
	// Receipt identifies it to Ack: an offset or a delivery tag.
	Receipt uint64
}
