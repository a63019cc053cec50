package dedup

import (
	"context"
	"errors"
	"time"
)

// ErrLeaseLost means that a claim's lease ran out, so that its key may be in
// other hands. It is the cause with which the handler's context is cancelled.
var ErrLeaseLost = errors.New("dedup: lease lost")

// Key names a piece of work. Both parts may hold any bytes and have any length,
// and keys that differ in either must never be taken for one another.
type Key struct {
	Scope, ID string
}

// Claim is one attempt at a key.
type Claim struct {
	Key Key
	// Token is a random number that tells this attempt from every other. All its
	// bits count.
	Token int64
}

// State is a store's answer to a claim.
type State uint8

const (
	// Claimed means that the claim now holds the key.
	Claimed State = iota + 1
	// Busy means that another claim holds it.
	Busy
	// Done means that the work was completed earlier.
	Done
)

func (s State) String() string {
	switch s {
	case Claimed:
		return "claimed"
	case Busy:
		return "busy"
	case Done:
		return "done"
	default:
		return "invalid"
	}
}

// Store keeps keys, each of which is free, held by one claim, or done. A key
// becomes free by itself, by the store's clock, when its lease or its retention
// ends. Durations are at least a millisecond.
//
// Each method is atomic for a key, safe for concurrent use and safe to repeat, so
// it fits one statement or script, and concurrent calls may share a round trip.
// Package deduptest checks an implementation.
type Store interface {
	// Claim makes c hold its key for lease, if the key is free or c holds it
	// already. Otherwise it changes nothing.
	Claim(ctx context.Context, c Claim, lease time.Duration) (State, error)
	// Renew restarts the lease of each claim that still holds its key, and reports
	// which do, in order. A lease that ran out may be renewed only if no other
	// claim has held the key since. One key may appear under several tokens.
	Renew(ctx context.Context, claims []Claim, lease time.Duration) (held []bool, err error)
	// Complete marks the key done for retention, if c holds it or it is free. If
	// another claim holds it, Complete changes nothing and returns [ErrLeaseLost].
	// If it is done already, it stays done and Complete returns nil.
	Complete(ctx context.Context, c Claim, retention time.Duration) error
	// Release frees the key if c holds it, and otherwise does nothing.
	Release(ctx context.Context, c Claim) error
}
