package history

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	first, second, third = ID{2, 1}, ID{2, 2}, ID{4, 1} // one key; the third is from a later publisher
	unkeyed, delayed     = ID{2, 3}, ID{2, 4}
	doomed, payment      = ID{2, 5}, ID{2, 6}
	unconfirmed, call    = ID{2, 7}, ID{2, 1}
)

func ran(kind Kind, s Source, id ID, from, to int64) Event {
	return Event{Kind: kind, Source: s, ID: id, Ref: from, At: to}
}

// sound returns a history that keeps the contract, with all the oddities that it allows.
func sound() []Event {
	events := []Event{
		{Kind: Confirmed, ID: first, Key: 1},
		{Kind: Confirmed, ID: second, Key: 1},
		{Kind: Confirmed, ID: unkeyed},
		{Kind: Confirmed, ID: delayed, Key: 1, Ref: 90},
		{Kind: Confirmed, ID: doomed, Key: 1},
		{Kind: Confirmed, ID: payment, Key: 1, Source: Payments},
		{Kind: Unconfirmed, ID: unconfirmed, Key: 1},
		{Kind: Answered, ID: call, Ref: call.Number()},
		ran(Handled, Payments, payment, 1, 2),
		ran(Handled, Payments, payment, 3, 4),
		{Kind: Effect, Source: Payments, ID: payment},
		ran(Handled, Billing, unconfirmed, 1, 2),
	}
	for _, s := range []Source{Billing, Audit} {
		events = append(events,
			ran(Handled, s, unkeyed, 1, 2),
			ran(Failed, s, first, 10, 11),
			ran(Handled, s, first, 12, 20),
			ran(Handled, s, second, 21, 30),
			ran(Handled, s, first, 9, 35), // by a member that has lost its claim
			ran(GaveUp, s, doomed, 40, 41),
			ran(Handled, s, third, 50, 51),
			Event{Kind: DeadLettered, Source: s, ID: doomed},
			ran(Handled, s, delayed, 90, 91),
		)
	}
	return append(events, Event{Kind: Confirmed, ID: third, Key: 1}) // A confirmation may come last.
}

func without(kind Kind, s Source, id ID) []Event {
	return slices.DeleteFunc(sound(), func(e Event) bool { return e.Kind == kind && e.Source == s && e.ID == id })
}

func TestSoundHistoryPasses(t *testing.T) {
	got, want := Check(sound()), Verdict{Messages: 7, Unconfirmed: 1, Calls: 1, Duplicates: 3}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		events []Event
		want   Violation
	}{
		"lost in one group":           {without(Handled, Audit, unkeyed), Violation{Lost, Audit, unkeyed, 0}},
		"lost in a delay":             {without(Handled, Billing, delayed), Violation{Lost, Billing, delayed, 1}},
		"lost after a failure":        {without(Handled, Billing, first), Violation{Lost, Billing, first, 1}},
		"lost as a dead letter":       {without(DeadLettered, Audit, doomed), Violation{Lost, Audit, doomed, 1}},
		"lost from the queue":         {without(Handled, Payments, payment), Violation{Lost, Payments, payment, 1}},
		"overtakes":                   {append(sound(), ran(Handled, Audit, second, 3, 4)), Violation{OutOfOrder, Audit, second, 1}},
		"overtakes a retry":           {append(sound(), ran(Failed, Audit, second, 11, 12)), Violation{OutOfOrder, Audit, second, 1}},
		"overlaps":                    {append(sound(), ran(Handled, Billing, second, 19, 31)), Violation{OutOfOrder, Billing, second, 1}},
		"overtakes an old publisher":  {append(sound(), ran(Handled, Billing, third, 38, 39)), Violation{OutOfOrder, Billing, third, 1}},
		"early by a nanosecond":       {append(sound(), ran(Failed, Audit, delayed, 89, 90)), Violation{Early, Audit, delayed, 1}},
		"damaged":                     {append(sound(), Event{Kind: Damaged, ID: unkeyed}), Violation{Corrupt, Billing, unkeyed, 0}},
		"dead-lettered for no reason": {append(sound(), Event{Kind: DeadLettered, ID: second}), Violation{WrongDeadLetter, Billing, second, 1}},
		"two effects":                 {append(sound(), Event{Kind: Effect, Source: Payments, ID: payment}), Violation{WrongEffect, Payments, payment, 1}},
		"no effect":                   {without(Effect, Payments, payment), Violation{WrongEffect, Payments, payment, 1}},
		"effect of a failure": {
			append(without(Handled, Payments, payment), ran(GaveUp, Payments, payment, 1, 2), Event{Kind: DeadLettered, Source: Payments, ID: payment}),
			Violation{WrongEffect, Payments, payment, 1},
		},
		"another's reply": {append(sound(), Event{Kind: Answered, ID: ID{3, 1}, Ref: call.Number()}), Violation{WrongReply, Billing, ID{3, 1}, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := Check(c.events).Violations; !slices.Equal(got, []Violation{c.want}) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestExplainShowsTheKeyInOneSource(t *testing.T) {
	events := append(sound(), ran(Handled, Audit, second, 3, 4))
	text := Explain(events, Check(events).Violations[0])
	for _, want := range []string{"2-2, with key 1 in audit", "rule 9", "2-1 failed in audit", "2-2 handled in audit", "4-1 confirmed"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if strings.Contains(text, "billing") || strings.Contains(text, unkeyed.String()) {
		t.Errorf("another group or key in:\n%s", text)
	}
}

func TestRecoveryWaitsForNewWorkInEveryLane(t *testing.T) {
	var l Ledger
	handle := func(sequence uint32, lane uint8, at int64) {
		l.Add(Event{Kind: Handled, ID: ID{1, sequence}, Lane: lane, At: at})
	}
	handle(1, 0, 1)
	handle(2, 1, 2)
	l.Add(Event{Kind: Ready, At: 100, Ref: 100})
	handle(3, 0, 110)
	handle(2, 1, 120) // a duplicate
	if got := l.Idle(); !slices.Equal(got, []string{"handled/billing/1"}) {
		t.Errorf("idle lanes: %v", got)
	}
	handle(4, 1, 130)
	handle(5, 1, 140)
	if got := l.verdict.Recoveries; !slices.Equal(got, []time.Duration{30}) {
		t.Errorf("recoveries: %v", got)
	}
}

func TestOpenCountsWhatIsUnsettled(t *testing.T) {
	var l Ledger
	for _, e := range without(DeadLettered, Audit, doomed) {
		l.Add(e)
	}
	if l.Open != 1 {
		t.Errorf("%d open, want 1", l.Open)
	}
}

func TestFileHoldsWhatItsWritersAppend(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	var files [2]*File
	for i := range files {
		f, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		files[i] = f
	}
	want := append(sound(), Event{Ready, Payments, 3, 0x405, 0x607, ID{0x809, 1 << 31}, 1 << 62, -1})
	var got []Event
	for i, e := range want {
		err := files[i%2].Append(e)
		if err == nil {
			got, err = files[0].ReadNew(got)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
