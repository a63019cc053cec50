package activemq_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/integration/brokers"
)

// Rule 17: Ferry's selectors, on the text of typed properties, choose what the broker's choose.
func TestSelectorsAgreeWithTheBroker(t *testing.T) {
	t.Parallel()
	const messageCount, selectorCount = 80, 400
	ctx, b := testContext(t), backend.Broker(t)
	g := generator{rand.New(rand.NewPCG(17, 29))}

	// The last message passes every selector, and so ends each reading.
	messages := make([]*amqp.Message, messageCount+1)
	for i := range messages {
		messages[i] = &amqp.Message{Properties: &amqp.MessageProperties{MessageID: strconv.Itoa(i)}, ApplicationProperties: g.properties(), Value: ""}
	}
	messages[messageCount].ApplicationProperties = map[string]any{"last": true}
	lastID, queue := strconv.Itoa(messageCount), unique("selectors")
	must(t, sendPlain(ctx, b.Addr(brokers.Plain), queue, messages...))
	asText, err := openBus(t, b.URL).Peek(ctx, core.AttachQueue(queue), len(messages))
	if err != nil || len(asText) != len(messages) {
		t.Fatalf("peeked at %d of %d messages: %v", len(asText), len(messages), err)
	}
	for _, m := range asText {
		m.Key = "in order"
	}

	conn, session, err := dialPlain(ctx, b.Addr(brokers.Plain))
	must(t, err)
	defer conn.Close()
	byBroker := func(selector string) (ids []string) {
		browser, err := session.NewReceiver(ctx, queue, &amqp.ReceiverOptions{
			Credit: messageCount + 1, SourceDistributionMode: amqp.SourceDistributionModeCopy,
			Filters: []amqp.LinkFilter{amqp.NewSelectorFilter(selector)},
		})
		if err != nil {
			t.Fatalf("%s: %v", selector, err)
		}
		for !slices.Contains(ids, lastID) {
			m, err := browser.Receive(ctx, nil)
			if err != nil {
				t.Fatalf("%s: after %q: %v", selector, ids, err)
			}
			ids = append(ids, m.Properties.MessageID.(string))
		}
		must(t, browser.Close(ctx))
		return ids
	}
	mem, topic := openBus(t, "mem://"), core.Topic("t")
	byFerry := func(selector string) (ids []string) {
		sub := subscribe(t, mem, topic.Live(), core.Where(selector))
		must(t, mem.Publish(ctx, topic, asText...))
		for !slices.Contains(ids, lastID) {
			ids = append(ids, take(t, sub).ID)
		}
		must(t, sub.Close(ctx))
		return ids
	}

	telling, differing := 0, 0
	for range selectorCount {
		selector := g.condition(2)
		got, want := byFerry("last = TRUE OR ("+selector+")"), byBroker("last = TRUE OR ("+selector+")")
		if len(want) > 1 && len(want) < len(messages) {
			telling++
		}
		for i, m := range messages {
			if id := strconv.Itoa(i); slices.Contains(got, id) != slices.Contains(want, id) {
				t.Errorf("%s\non %#v: Ferry says %v", selector, m.ApplicationProperties, slices.Contains(got, id))
				differing++
				break
			}
		}
		if differing == 20 {
			t.FailNow()
		}
	}
	if telling < selectorCount/2 {
		t.Errorf("only %d of %d selectors told any messages apart", telling, selectorCount)
	}
}

// generator makes properties and well-typed selectors. Its strings never read
// as numbers or booleans, which Ferry's headers would then be, by design.
//
// It also steers clear of the places where ActiveMQ departs from JMS:
//   - with a null on its right, "=" is false or true rather than unknown;
//   - a byte or short cannot be negated, and equals nothing wider on its left;
//   - a double cannot be compared with a float on its right;
//   - minus zero is less than zero.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) word() string {
	return pick(g, "", "eu", "EU", "us", "eu-west", "e_u", "50%", "it's", "né", "a.b", "a\\b")
}

func (g generator) properties() map[string]any {
	small := func() int { return g.IntN(13) - 4 }
	all := []struct {
		name  string
		value any
	}{
		{"s", g.word()}, {"b", g.IntN(2) == 0},
		{"h", pick[any](g, int8(small()), int16(small()))}, {"i", int32(small())},
		{"l", pick(g, int64(small()), int64(small())<<10)},
		{"f", float32(small()) / 2}, {"d", float64(small()) / 4},
	}
	properties := map[string]any{"r": g.word(), "c": g.IntN(2) == 0, "j": int32(small())} // never null
	for _, p := range all {
		if g.IntN(5) > 0 {
			properties[p.name] = p.value
		}
	}
	return properties
}

func (g generator) text() string { return "'" + strings.ReplaceAll(g.word(), "'", "''") + "'" }

func (g generator) literal() string {
	return pick(g, "0", "1", "3", "-2", "1.5", ".25", "2.", "1E1", "0x4", "1024", "2L")
}

func (g generator) arithmetic(depth int) string {
	switch n := g.IntN(8); {
	case depth > 0 && n < 3:
		return "(" + g.arithmetic(depth-1) + pick(g, " + ", " - ", " * ") + g.arithmetic(depth-1) + ")"
	case depth > 0 && n == 3:
		return g.arithmetic(depth-1) + pick(g, " / 2", " / 4.0", " / -8")
	case n < 7:
		return pick(g, "", "", "-") + pick(g, "i", "l", "f", "d")
	}
	return pick(g, "3", "-2", "1.5")
}

// number adds zero to a calculation, which leaves neither a float nor minus zero.
func (g generator) number() string {
	return pick(g, g.literal(), pick(g, "i", "l", "d"), g.arithmetic(2)+" + 0")
}

func (g generator) condition(depth int) string {
	if depth > 0 && g.IntN(3) > 0 {
		left, right := g.condition(depth-1), g.condition(depth-1)
		return pick(g, "NOT ("+left+")", left+" AND "+right, left+" or "+right, "("+left+" OR "+right+")")
	}
	not, text := pick(g, "", "NOT "), pick(g, "s", "r")
	switch g.IntN(9) {
	case 0:
		return text + pick(g, " = ", " <> ") + pick(g, g.text(), g.text(), "r")
	case 1:
		return fmt.Sprintf("%s %sIN (%s, %s)", text, not, g.text(), g.text())
	case 2:
		return text + " " + not + "LIKE " + pick(g, "'e%'", "'%u'", "'_u'", "'%'", "'__'", "'a.b'", "'e.%'", "'n_'", "'%''%'",
			`'e!_u' ESCAPE '!'`, `'%!%' ESCAPE '!'`, `'a\b'`)
	case 3:
		return pick(g, "s", "i", "d", "b", "absent") + " IS " + not + "NULL"
	case 4:
		return pick(g, "b", "NOT c", "b = TRUE", "b <> false", "b = c")
	case 5:
		return fmt.Sprintf("%s %sBETWEEN %s AND %s", pick(g, "h", "f", g.number()), not, g.number(), g.number())
	case 6:
		return pick(g, "h", "f", g.number()) + pick(g, " = ", " <> ") + pick(g, g.literal(), "j", "j * 2 - 1")
	}
	return pick(g, "h", "f", g.number()) + pick(g, " < ", " <= ", " > ", " >= ") + g.number()
}
