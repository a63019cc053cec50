package main

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var brief = options{with: regexp.MustCompile("."), rounds: 2, time: 5 * time.Millisecond}

func TestRepeatsAndDamageDoNotHideALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		arrived := newTally()
		for _, body := range [][]byte{newBody(0), newBody(pageBits), newBody(0), newBody(1)[:9], newBody(-1)} {
			arrived.add(body)
		}
		if err := arrived.await(t.Context(), 2); err != nil {
			t.Error(err)
		}
		if err := arrived.await(t.Context(), 3); err == nil || !strings.Contains(err.Error(), "only 2 of 3") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAWrongReplyIsAnError(t *testing.T) {
	call := calling(newBody, func([]byte) ([]byte, error) { return newBody(7), nil })
	if own, other := call.send(7, 1), call.send(8, 1); own != nil || other == nil {
		t.Errorf("got %v and %v", own, other)
	}
}

func TestAFailureSparesTheOtherContenders(t *testing.T) {
	refused := errors.New("refused")
	broken := func(s *session) client {
		c := openChannel(s)
		c.publish.send = func(int, int) error { return refused }
		return c
	}
	b := benchmark{name: "case", load: flowing(2, 1), contenders: []contender{{family: "sound", open: openChannel}, {family: "broken", open: broken}}}
	result, err := b.run(t.Context(), "", brief)
	if !errors.Is(err, refused) || len(result.Contenders[0].Rounds) != brief.rounds || result.Contenders[1].Error != "refused" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAnInterruptEndsACase(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	deaf := func(s *session) client {
		c := openChannel(s)
		c.consume = func(func([]byte)) { cancel() }
		return c
	}
	b := benchmark{load: flowing(1, 1), contenders: []contender{{family: "deaf", open: deaf}}}
	if _, err := b.run(ctx, "", brief); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBuiltinCasesRun(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	o := brief
	o.rounds = 1
	for _, b := range append(builtinSuite().cases, wideCases(builtin)...) {
		result, err := b.run(t.Context(), "", o)
		if err != nil {
			t.Error(err)
			continue
		}
		for _, c := range result.Contenders {
			if len(c.Rounds) != 1 || c.Rounds[0].Seconds <= 0 || (c.Rounds[0].Messages == 0) != (c.Variant == "idle") {
				t.Errorf("%s: %s: got %+v", b.name, c.Name(), c.Rounds)
			}
		}
	}
}

func TestEveryTargetNamesAPeer(t *testing.T) {
	for _, s := range suites() {
		for _, b := range s.cases {
			peers := map[string]bool{}
			for _, c := range b.contenders[1:] {
				peers[c.family] = true
			}
			for _, target := range b.targets {
				if !peers[target.Family] || b.contenders[0].family != ferryFamily {
					t.Errorf("%s cannot compare Ferry with %s", b.name, target.Family)
				}
			}
		}
	}
}

func TestFlags(t *testing.T) {
	o, err := parseFlags([]string{"-broker", "kafka redis,builtin", "-case", "^(kafka|file)/drain$"})
	if err != nil || len(o.suites) != 2 || len(o.suites[0].cases) != 1 || o.suites[1].cases[0].name != "kafka/drain" {
		t.Errorf("got %+v, %v", o.suites, err)
	}
	for _, args := range [][]string{{"-broker", "kafak"}, {"-case", "no-such"}, {"-rounds", "0"}, {"kafka"}} {
		if _, err := parseFlags(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
