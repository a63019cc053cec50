package rabbitmq_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ferry/ferry/core"
)

// Each new member starts by restoring the order of what the last one handed back,
// and here it leaves just then.
func TestLeavingAtOnceSparesTheConnection(t *testing.T) {
	r := newRig(t)
	bus, busy, quiet := r.open("shards=8"), core.Queue(r.name("busy")), core.Queue(r.name("quiet"))
	msgs, _ := numbered(100, func(i int) string { return fmt.Sprint(i) })
	r.must(bus.Publish(r.ctx, busy, msgs...))
	r.must(bus.Publish(r.ctx, quiet, &core.Message{}))
	held := r.receive(r.subscribe(bus, quiet))
	for range 30 {
		r.must(r.subscribe(bus, busy).Close(r.ctx))
	}
	if err := context.Cause(held.Context()); err != nil {
		t.Errorf("another subscription lost its claim: %v", err)
	}
}
