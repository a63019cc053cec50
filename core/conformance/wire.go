package conformance

import (
	"bytes"
	"maps"
	"strings"

	"github.com/ferry/ferry/core"
)

var wireCases = []Case{
	newCase("wire/plain-client-reads", plainClientReads, 29).needs(NeedsPlain),
	newCase("wire/bare-message-is-delivered", bareMessageIsDelivered, 22, 29).needs(NeedsPlain),
	newCase("wire/typed-headers-become-text", typedHeadersBecomeText, 29).needs(NeedsPlain),
}

func plainClientReads(t *T) {
	bus := t.Open()
	m := &core.Message{Headers: map[string]string{"region": "eu"}, Body: []byte("raw \x00\xff bytes")}
	t.publish(bus, jobs, m)
	got, err := t.suite.Plain.Read(t.ctx, t.objects(bus, jobs)[0], 1)
	if err != nil || len(got) != 1 {
		t.Fatalf("the plain client read %d messages, with error %v", len(got), err)
	}
	t.check(bytes.Equal(got[0].Body, m.Body), "body: got %q, want %q", got[0].Body, m.Body)
	t.check(got[0].Headers["region"] == "eu", "header: got %#v, want the text eu", got[0].Headers["region"])
}

func (t *T) writePlain(bus *core.Bus, msgs ...PlainMessage) {
	t.declare(bus, jobs)
	if err := t.suite.Plain.Write(t.ctx, t.objects(bus, jobs)[0], msgs...); err != nil {
		t.Fatalf("the plain client: %v", err)
	}
}

func bareMessageIsDelivered(t *T) {
	bus := t.Open()
	t.writePlain(bus, PlainMessage{Body: []byte("bare")}, PlainMessage{Body: []byte("bare")})
	t.publish(bus, jobs, msg("normal"))

	first := t.subscribe(bus, jobs)
	var ids []string
	for range 3 {
		ids = append(ids, t.receive(first).ID)
	}
	t.Must(first.Close(t.ctx))

	// Two equal bodies are still two messages, whether or not they have IDs.
	w := t.watchWith(t.fullChain(), bus, jobs, nil)
	t.await("all three", func() bool { return len(w.handled()) >= 3 })
	var bodies []string
	for _, c := range w.successes() {
		bodies = append(bodies, string(c.Body))
	}
	t.sameIDs("bodies", bodies, []string{"bare", "bare", "normal"})
	t.sameIDs("IDs on redelivery", w.handled(), ids)
}

func typedHeadersBecomeText(t *T) {
	bus := t.Open()
	t.writePlain(bus, PlainMessage{Body: []byte("typed"), Headers: map[string]any{
		"text": "eu", "number": int64(42), "flag": true, "nothing": nil,
		"list": []any{"first", int64(2)}, "table": map[string]any{"inner": "value"},
	}})
	w := t.watch(bus, jobs, failFirst(1), quickly)
	t.await("the second delivery", func() bool { return len(w.handled()) > 0 })
	first, second := w.all()[0], w.successes()[0]
	for name, want := range map[string]string{"text": "eu", "number": "42", "flag": "true"} {
		equal(t, "header "+name, first.Headers[name], want)
	}
	for name, part := range map[string]string{"list": "first", "table": "value"} {
		t.check(strings.Contains(first.Headers[name], part), "header %s: %q lacks %q", name, first.Headers[name], part)
	}
	t.check(maps.Equal(first.Headers, second.Headers), "a retry changed the headers from %q to %q", first.Headers, second.Headers)
	t.check(first.ID == "" || first.ID == second.ID, "a retry changed the ID from %q to %q", first.ID, second.ID)
}
