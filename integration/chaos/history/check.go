package history

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Breach is a way to break the contract.
type Breach string

// The breaches that [Check] finds.
const (
	Lost            Breach = "confirmed, but neither handled nor dead-lettered (rule 6)"
	OutOfOrder      Breach = "begun before an earlier message of its key was done (rule 9)"
	Early           Breach = "begun before it was due (rule 18)"
	Corrupt         Breach = "not as it was published (rule 4)"
	WrongDeadLetter Breach = "dead-lettered with attempts left (rule 12)"
	WrongEffect     Breach = "had the wrong number of effects (rule 23)"
	WrongReply      Breach = "got another call's reply (rule 24)"
)

// Violation is one breach, by one message or call.
type Violation struct {
	Breach Breach
	Source Source
	ID     ID
	Key    uint16
}

// Verdict is what a history shows.
type Verdict struct {
	// Messages counts the confirmed messages, and Calls the answered calls.
	Messages, Unconfirmed, Calls int
	// Duplicates counts each time that a source handled or dead-lettered a message again.
	Duplicates int
	// Recoveries holds, for each [Ready], the time until every lane had done new work.
	Recoveries []time.Duration
	Violations []Violation
}

func (v *Verdict) add(b Breach, s Source, id ID, key uint16) {
	v.Violations = append(v.Violations, Violation{b, s, id, key})
}

// Count returns the number of violations of one kind.
func (v Verdict) Count(b Breach) (n int) {
	for _, violation := range v.Violations {
		if violation.Breach == b {
			n++
		}
	}
	return n
}

// Check judges a finished history, in linear time.
func Check(events []Event) Verdict {
	var l Ledger
	for _, e := range events {
		l.Add(e)
	}
	v := l.verdict
	v.Messages = l.Messages
	// free holds when the messages of each key so far had all released it.
	free := map[uint16]*[sources]int64{}
	for publisher, messages := range l.messages {
		for sequence, m := range messages {
			if free[m.key] == nil {
				free[m.key] = new([sources]int64)
			}
			for s := range Source(sources) {
				for _, b := range m.breaches(s, &free[m.key][s]) {
					v.add(b, s, ID{uint16(publisher), uint32(sequence)}, m.key)
				}
			}
		}
	}
	return v
}

// breaches judges a message in one source, and moves on the time when its key is free.
func (m *message) breaches(s Source, free *int64) (found []Breach) {
	d := m.in[s]
	if d.dead && !d.gaveUp {
		found = append(found, WrongDeadLetter)
	}
	if s == Payments && (d.effects > 1 || d.handled && d.effects == 0 || d.dead && !d.handled && d.effects > 0) {
		found = append(found, WrongEffect)
	}
	if !m.confirmed || (s == Payments) != (m.to == Payments) {
		return found
	}
	if !d.settled() {
		found = append(found, Lost)
	}
	if d.begun != 0 && d.begun < m.due {
		found = append(found, Early)
	}
	// A delayed message joins its key's order at a moment that no process sees.
	if m.key != 0 && m.due == 0 && d.begun != 0 {
		if d.begun < *free {
			found = append(found, OutOfOrder)
		}
		*free = max(*free, d.released)
	}
	return found
}

// Explain describes a violation with the events of its message and, if that has
// a key, of the key's messages that were confirmed just before and after it.
func Explain(events []Event, v Violation) string {
	const neighbours = 4
	ids, at := []ID{v.ID}, 0
	if v.Key != 0 {
		ids = nil
		for _, e := range events {
			if e.Kind == Confirmed && e.Key == v.Key && slices.Contains(e.Source.reached(), v.Source) {
				if e.ID == v.ID {
					at = len(ids)
				}
				ids = append(ids, e.ID)
			}
		}
	}
	shown := map[ID]bool{v.ID: true}
	for _, id := range ids[max(at-neighbours, 0):min(at+neighbours+1, len(ids))] {
		shown[id] = true
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s, with key %d in %s: %s\n", v.ID, v.Key, v.Source, v.Breach)
	for _, e := range events {
		sameKind := (e.Kind == Answered) == (v.Breach == WrongReply)
		if shown[e.ID] && sameKind && (e.Source == v.Source || e.Kind == Confirmed) {
			fmt.Fprintf(&text, "    %s\n", e)
		}
	}
	return text.String()
}
