package conformance

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

var deadLetterCases = []Case{
	newCase("dead-letters/after-the-last-attempt", afterTheLastAttempt, 12),
	newCase("dead-letters/ten-attempts-or-forever", tenAttemptsOrForever, 12),
	newCase("dead-letters/permanent-with-a-short-reason", permanentWithAShortReason, 12),
	newCase("dead-letters/undecodable-body", undecodableBody, 12),
	newCase("dead-letters/never-dead-lettered-again", neverDeadLetteredAgain, 12),
	newCase("dead-letters/original-stays-on-failure", originalStaysOnFailure, 6, 12),
}

// died checks what a dead letter says of itself.
func (t *T) died(m *core.Message, origin core.Source, attempts int, reason string) core.DeadLetter {
	letter, ok := core.DeadLetterOf(m)
	t.check(ok && letter.Origin == core.NameOf(origin) && letter.Attempts == attempts && strings.Contains(letter.Reason, reason),
		"dead letter %q: origin %q, %d attempts, reason %.80q; want %q, %d, %q",
		m.ID, letter.Origin, letter.Attempts, letter.Reason, core.NameOf(origin), attempts, reason)
	return letter
}

func afterTheLastAttempt(t *T) {
	bus := t.Open()
	w := t.watch(bus, billing, fail, tries(3))
	t.publish(bus, orders, pair()...)
	dead := t.deadLetters(bus, billing, 2)
	t.sameMessages(dead, pair())
	w.stop()
	for _, m := range dead {
		t.died(m, billing, 3, errHandler.Error())
		equal(t, "Attempt among the dead letters", m.Attempt, 1)
		w.attempts(m.ID, 1, 2, 3)
	}
	t.holds(bus, billing)
}

func tenAttemptsOrForever(t *T) {
	bus := t.Open()
	t.watch(bus, billing, fail, tries(0))
	patient := t.watch(bus, shipping, failFirst(14), tries(core.Forever))
	t.publish(bus, orders, keyed("k", "m"))
	t.died(t.deadLetters(bus, billing, 1)[0], billing, 10, errHandler.Error())
	patient.exactly("m")
	equal(t, "calls under Forever", len(patient.of("m")), 15)
}

func permanentWithAShortReason(t *T) {
	bus := t.Open()
	w := t.watch(bus, jobs, func(context.Context, *core.Message) error {
		return core.Permanent(errors.New("hopeless" + strings.Repeat("!", 100_000)))
	})
	t.publish(bus, jobs, pair()...)
	for _, m := range t.deadLetters(bus, jobs, 2) {
		reason := t.died(m, jobs, 1, "hopeless").Reason
		t.check(len(reason) <= 1024, "the reason has %d bytes", len(reason))
		w.attempts(m.ID, 1)
	}
}

func undecodableBody(t *T) {
	type order struct{ Total int }
	bus := t.Open()
	var totals list[int]
	w := t.watch(bus, jobs, core.Typed(func(_ context.Context, o order, _ *core.Message) error {
		totals.add(o.Total)
		return nil
	}))
	t.publish(bus, jobs, &core.Message{ID: "bad", Key: "k", Body: []byte("{not JSON")})
	typed := core.TypedPublisher[order]{Publisher: bus, To: jobs, ID: func(order) string { return "good" }}
	t.Must(typed.Publish(t.ctx, order{Total: 42}))
	w.exactly("good")
	equal(t, "decoded total", totals.all()[0], 42)
	dead := t.deadLetters(bus, jobs, 1)[0]
	t.died(dead, jobs, 1, "")
	equal(t, "body", string(dead.Body), "{not JSON")
}

func neverDeadLetteredAgain(t *T) {
	bus := t.Open()
	t.watch(bus, jobs, reject)
	t.publish(bus, jobs, msg("m"))
	var calls atomic.Int32
	w := t.watch(bus, core.DeadLetters(jobs), func(context.Context, *core.Message) error {
		switch calls.Add(1) {
		case 1:
			return core.Permanent(errHandler)
		case 2, 3:
			return errHandler
		}
		return nil
	}, tries(1))
	w.exactly("m")
	t.died(w.successes()[0].Message, jobs, 1, errHandler.Error())
}

func originalStaysOnFailure(t *T) {
	var refusals atomic.Int32
	broken := t.Open(onSend(func(_ context.Context, records []*driver.Record, send sendFunc) error {
		if _, dead := records[0].Header("ferry-dead-origin"); dead {
			refusals.Add(int32(len(records)))
			return driver.Refused(errInjected)
		}
		return send(records)
	}))
	w := t.watch(broken, jobs, reject)
	t.publish(broken, jobs, pair()...)
	t.await("dead-lettering to fail", func() bool { return len(w.all()) >= 2 && refusals.Load() >= 2 })
	_ = broken.Close(t.within(time.Second)) // It may run out of time over what it cannot settle.
	t.holds(t.Open(), jobs, "free", "keyed")
}
