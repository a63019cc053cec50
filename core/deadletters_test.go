package core_test

import (
	"testing"

	"github.com/ferry/ferry/core"
)

func TestRedriveOfALongQueue(t *testing.T) {
	const count = 12_000
	bus := open(t, "mem://")
	msgs := make([]*core.Message, count)
	for i := range msgs {
		msgs[i] = &core.Message{}
	}
	must(t, bus.Declare(t.Context(), jobs))
	must(t, bus.Publish(t.Context(), core.DeadLetters(jobs), msgs...))
	if n, err := bus.Redrive(t.Context(), jobs); n != count || err != nil {
		t.Fatalf("redrove %d, %v", n, err)
	}
	sub, ids := subscribe(t, bus, jobs), map[string]bool{}
	for range count {
		d := receive(t, sub)
		ids[d.ID] = true
		d.Ack()
	}
	if info, err := bus.Inspect(t.Context(), core.DeadLetters(jobs)); len(ids) != count || info.Backlog != 0 || err != nil {
		t.Errorf("%d distinct IDs, %v dead letters left, %v", len(ids), info.Backlog, err)
	}
}
