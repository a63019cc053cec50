package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/core"
)

var limitCases = []Case{
	newCase("limits/bad-names", badNames, 5),
	newCase("limits/over-the-limit-sends-nothing", overTheLimitSendsNothing, 5),
	newCase("limits/largest-is-retried-and-dead-lettered", largestIsRetriedAndDeadLettered, 5, 12),
	newCase("limits/max-body-raises-the-limit", maxBodyRaisesTheLimit, 5),
	newCase("limits/similar-names-stay-apart", similarNamesStayApart, 5),
	newCase("limits/namespaces-stay-apart", namespacesStayApart, 5),
}

func badNames(t *T) {
	bus := t.Open()
	for _, name := range []string{"", strings.Repeat("n", 101), "a b", "a/b", "a*", "é", "ferry.own"} {
		what := fmt.Sprintf("%.20q as the name of a ", name)
		t.is(what+"queue", bus.Publish(t.ctx, core.Queue(name), msg("m")), core.ErrInvalid)
		t.is(what+"topic", bus.Publish(t.ctx, core.Topic(name), msg("m")), core.ErrInvalid)
		t.is(what+"group", bus.Declare(t.ctx, orders.Group(name)), core.ErrInvalid)
		t.is(what+"source", t.subscribeError(bus, core.Queue(name)), core.ErrInvalid)
	}
}

// fullHeaders makes n headers of that total size, with bytes that no broker takes as text.
func fullHeaders(n, size int) map[string]string {
	headers := map[string]string{}
	for i := range n {
		headers[fmt.Sprintf("h%03d", i)] = strings.Repeat("\xff", size/n-4)
	}
	headers["h000"] += strings.Repeat("\xff", size%n)
	return headers
}

func overTheLimitSendsNothing(t *T) {
	bus := t.Open()
	long := strings.Repeat("x", core.MaxFieldSize+1)
	for what, m := range map[string]*core.Message{
		"ID": {ID: long}, "key": {Key: long}, "subject": {Subject: long},
		"correlation ID": {CorrelationID: long}, "reply address": {ReplyTo: long},
		"header name":     {Headers: map[string]string{long: "v"}},
		"header count":    {Headers: fullHeaders(core.MaxHeaders+1, 1024)},
		"header size":     {Headers: fullHeaders(2, core.MaxHeadersSize+1)},
		"reserved header": {Headers: map[string]string{"ferry-id": "x"}},
		"body":            {Body: make([]byte, core.DefaultMaxBody+1)},
		"nil message":     nil,
	} {
		err := bus.Publish(t.ctx, jobs, msg("beside "+what), m)
		t.check(errors.Is(err, core.ErrInvalid) || errors.Is(err, core.ErrTooLarge), "%s: got %v, want ErrInvalid or ErrTooLarge", what, err)
	}
	t.publish(bus, jobs, msg("good"))
	t.holds(bus, jobs, "good")
}

// noise does not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func largestIsRetriedAndDeadLettered(t *T) {
	bus := t.Open()
	topic := core.Topic(strings.Repeat("T.", 50))
	group := topic.Group(strings.Repeat("g_-9", 25))
	t.watch(bus, group, func(context.Context, *core.Message) error { return errors.New(strings.Repeat("é", 50_000)) }, tries(2))
	field := strings.Repeat("\xfe", core.MaxFieldSize)
	msgs := []*core.Message{{ID: field}, {ID: field[1:] + "k", Key: field}}
	for _, m := range msgs {
		m.Subject, m.CorrelationID, m.ReplyTo = field, field, field
		m.Headers, m.Body = fullHeaders(core.MaxHeaders, core.MaxHeadersSize), noise(core.DefaultMaxBody)
	}
	t.publish(bus, topic, msgs...)
	t.sameMessages(t.deadLetters(bus, group, 2), msgs)
}

func maxBodyRaisesTheLimit(t *T) {
	bus := t.openAt(t.URL("max_body=1500000"))
	t.is("a body over max_body", bus.Publish(t.ctx, jobs, &core.Message{Body: make([]byte, 1_500_001)}), core.ErrTooLarge)
	m := &core.Message{ID: "large", Body: noise(1_500_000)}
	t.publish(bus, jobs, m)
	t.sameMessage(t.take(t.subscribe(bus, jobs), 1)[0], m)
}

func similarNamesStayApart(t *T) {
	bus := t.openAt(t.URL("shards=1"))
	routes := []struct {
		to   core.Destination
		from core.Source
	}{
		{core.Queue("a.b"), core.Queue("a.b")},
		{core.Queue("a_b"), core.Queue("a_b")},
		{core.Queue("A.B"), core.Queue("A.B")},
		{core.Topic("a.b"), core.Topic("a.b").Group("c")},
		{core.Topic("a"), core.Topic("a").Group("b.c")},
	}
	for _, r := range routes {
		t.declare(bus, r.from)
	}
	for _, r := range routes {
		t.publish(bus, r.to, msg(core.NameOf(r.from)))
	}
	t.together(len(routes), func(i int) {
		w := t.watch(bus, routes[i].from, nil)
		w.to = routes[i].to
		w.exactly(core.NameOf(routes[i].from))
	})
}

func namespacesStayApart(t *T) {
	here, there := t.Open(), t.openAt(t.URL("namespace="+t.namespace+"-b"))
	t.publish(here, jobs, msg("here"))
	t.publish(there, jobs, msg("there"))
	t.holds(here, jobs, "here")
	t.holds(there, jobs, "there")
}
