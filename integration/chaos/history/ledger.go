package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Ledger sums up a history as it grows. The zero value is empty.
type Ledger struct {
	// Messages counts the confirmed ones, and Open the deliveries of those that
	// are neither handled nor dead-lettered.
	Messages, Open int
	// Hushed counts the events of that kind.
	Hushed int

	verdict  Verdict
	messages [][]message // by publisher and sequence
	lanes    map[lane]bool
	// idle holds the lanes that have done no work since the broker was last ready.
	idle       map[lane]bool
	readySince int64
}

type message struct {
	due       int64
	key       uint16
	confirmed bool
	to        Source
	in        [sources]delivery
}

// A delivery is what became of a message in one source.
type delivery struct {
	// begun is the first call of a handler, and released the first end of one that frees the key.
	begun, released       int64
	handled, gaveUp, dead bool
	effects               uint8
}

func (d *delivery) settled() bool { return d.handled || d.dead }

type lane struct {
	kind   Kind
	source Source
	number uint8
}

// Add takes the next event.
func (l *Ledger) Add(e Event) {
	switch e.Kind {
	case Confirmed:
		m := l.message(e.ID)
		m.confirmed, m.key, m.to, m.due = true, e.Key, e.Source, e.Ref
		l.Messages++
		for _, s := range m.to.reached() {
			if !m.in[s].settled() {
				l.Open++
			}
		}
		l.worked(e)
	case Unconfirmed:
		l.verdict.Unconfirmed++
	case Handled, Failed, GaveUp, DeadLettered, Effect:
		l.deliver(e)
	case Damaged:
		l.verdict.add(Corrupt, e.Source, e.ID, e.Key)
	case Answered:
		l.verdict.Calls++
		if e.Ref != e.ID.Number() {
			l.verdict.add(WrongReply, e.Source, e.ID, 0)
		}
		l.worked(e)
	case Hushed:
		l.Hushed++
	case Ready:
		l.idle, l.readySince = maps.Clone(l.lanes), e.Ref
	}
}

func (l *Ledger) deliver(e Event) {
	m := l.message(e.ID)
	d := &m.in[e.Source]
	wasSettled := d.settled()
	switch e.Kind {
	case Handled:
		if d.handled {
			l.verdict.Duplicates++
		} else {
			l.worked(e)
		}
		d.handled, d.begun, d.released = true, earliest(d.begun, e.Ref), earliest(d.released, e.At)
	case GaveUp:
		d.gaveUp, d.begun, d.released = true, earliest(d.begun, e.Ref), earliest(d.released, e.At)
	case Failed:
		d.begun = earliest(d.begun, e.Ref)
	case DeadLettered:
		if d.dead {
			l.verdict.Duplicates++
		}
		d.dead = true
	case Effect:
		d.effects = min(d.effects+1, 2)
	}
	if m.confirmed && !wasSettled && d.settled() {
		l.Open--
	}
}

func earliest(soFar, t int64) int64 {
	if soFar == 0 {
		return t
	}
	return min(soFar, t)
}

func (l *Ledger) message(id ID) *message {
	l.messages = reach(l.messages, int(id.Publisher))
	l.messages[id.Publisher] = reach(l.messages[id.Publisher], int(id.Sequence))
	return &l.messages[id.Publisher][id.Sequence]
}

// reach extends s to hold index i.
func reach[T any](s []T, i int) []T { return append(s, make([]T, max(i+1-len(s), 0))...) }

// worked notes that an event's lane has done something new.
func (l *Ledger) worked(e Event) {
	at := lane{e.Kind, e.Source, e.Lane}
	if l.lanes == nil {
		l.lanes = map[lane]bool{}
	}
	l.lanes[at] = true
	if l.idle[at] {
		if delete(l.idle, at); len(l.idle) == 0 {
			l.verdict.Recoveries = append(l.verdict.Recoveries, time.Duration(e.At-l.readySince))
		}
	}
}

// Lanes returns how many lanes have ever worked.
func (l *Ledger) Lanes() int { return len(l.lanes) }

// LastRecovery returns the latest of [Verdict.Recoveries], or zero.
func (l *Ledger) LastRecovery() time.Duration {
	if all := l.verdict.Recoveries; len(all) > 0 {
		return all[len(all)-1]
	}
	return 0
}

// Idle names the lanes that worked before the last [Ready], and have not since.
func (l *Ledger) Idle() []string {
	var names []string
	for at := range l.idle {
		names = append(names, fmt.Sprintf("%s/%s/%d", at.kind, at.source, at.number))
	}
	slices.Sort(names)
	return names
}
