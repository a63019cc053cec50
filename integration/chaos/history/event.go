// Package history records what the processes of a chaos run did, and judges it by the contract.
package history

import (
	"fmt"
	"time"
)

// Kind says what happened.
type Kind uint8

// The kinds of event. Each says what [Event.Ref] holds, if anything.
const (
	// Confirmed: the broker confirmed a message. Ref is its DeliverAt, or zero.
	Confirmed Kind = iota + 1
	// Unconfirmed: a publish failed, so the message may or may not arrive.
	Unconfirmed
	// Handled: a handler is about to return nil. Ref is when it was called.
	Handled
	// Failed: a handler is about to ask for another attempt. Ref is when it was called.
	Failed
	// GaveUp: a handler is about to fail for the last time. Ref is when it was called.
	GaveUp
	// DeadLettered: the message was read from its source's dead letters.
	DeadLettered
	// Damaged: a message arrived that is not as it was published, or at the wrong source.
	Damaged
	// Effect: the inbox's database holds a row that the message's handler wrote.
	Effect
	// Answered: a call got a reply. Ref is the [ID.Number] of the call that the reply was made for.
	Answered
	// Hushed: a publisher has stopped, and recorded the outcome of all that it offered.
	Hushed
	// Ready: the broker serves again. Ref is when its recovery is counted from.
	Ready
)

var kindNames = [...]string{"nothing", "confirmed", "unconfirmed", "handled", "failed", "gave up", "dead-lettered", "damaged", "effect", "answered", "hushed", "ready"}

func (k Kind) String() string { return kindNames[k] }

// Source is where a message is consumed.
type Source uint8

// Billing and Audit are two groups of one topic. Payments is a queue behind the inbox.
const (
	Billing Source = iota
	Audit
	Payments

	sources = 3
)

func (s Source) String() string { return [...]string{"billing", "audit", "payments"}[s] }

// reached returns the sources that must get a message which was published for s.
func (s Source) reached() []Source {
	if s == Payments {
		return []Source{Payments}
	}
	return []Source{Billing, Audit}
}

// ID names a message or a call. The messages of one key are published in the order of their IDs.
type ID struct {
	Publisher uint16
	Sequence  uint32
}

// Number returns the ID as one integer.
func (id ID) Number() int64 { return int64(id.Publisher)<<32 | int64(id.Sequence) }

func (id ID) String() string { return fmt.Sprintf("%d-%d", id.Publisher, id.Sequence) }

// Event is one entry of a history.
type Event struct {
	Kind Kind
	// Source, in an event of a publisher, is any source of the message's destination.
	Source Source
	// Lane tells apart the paths that can stop on their own, such as shards.
	Lane    uint8
	Process uint16
	// Key is zero for a message that has none.
	Key uint16
	ID  ID
	// At is in Unix nanoseconds, as is a time in Ref.
	At, Ref int64
}

func (e Event) String() string {
	text := fmt.Sprintf("%s process %d: %s %s", clock(e.At), e.Process, e.ID, e.Kind)
	switch e.Kind {
	case Confirmed:
		if e.Ref != 0 {
			text += ", due " + clock(e.Ref)
		}
	case Handled, Failed, GaveUp:
		text += fmt.Sprintf(" in %s, begun %s", e.Source, clock(e.Ref))
	case DeadLettered, Damaged:
		text += " in " + e.Source.String()
	}
	return text
}

func clock(nanos int64) string { return time.Unix(0, nanos).Format("15:04:05.000000") }
