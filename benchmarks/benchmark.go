package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"

	"github.com/ferry/ferry/benchmarks/internal/report"
)

// The families that targets name.
const (
	ferryFamily     = "Ferry"
	watermillFamily = "Watermill"
	cdkFamily       = "Go CDK"
	rawFamily       = report.RawFamily
)

// frameworkFamilies are Ferry's rivals. Other peers show what is possible.
var frameworkFamilies = []string{watermillFamily, cdkFamily, jetStreamFamily}

// A benchmark is one case. Its first contender is Ferry.
type benchmark struct {
	name, about string
	load        workload
	shape
	contenders []contender
	targets    []report.Target
	maxAllocs  float64
}

// shape is what a contender must know of a case.
type shape struct {
	// keyed messages have one of 1,000 keys.
	keyed bool
	// slow handlers take a millisecond, and up to slowConcurrency run at once.
	slow bool
	// window replaces flowWindow, for large bodies.
	window int
}

type contender struct {
	family, variant string
	open            opener
	// bulk, if set, fills backlogs and reads back what was published, so that
	// a slow peer is not waited for where it is not measured.
	bulk opener
}

func target(ratio float64, family string) report.Target {
	return report.Target{Family: family, Ratio: ratio}
}

func targets(t ...report.Target) []report.Target { return t }

// run gives each contender an unmeasured round and then o.rounds more, in turns.
// One that fails is left out of the later rounds.
func (b benchmark) run(ctx context.Context, url string, o options) (report.Case, error) {
	result := report.Case{Name: b.name, About: b.about, ByLatency: b.load.byLatency, Targets: b.targets, MaxAllocs: b.maxAllocs}
	var entrants []*entrant
	for _, c := range b.contenders {
		result.Contenders = append(result.Contenders, report.Contender{Family: c.family, Variant: c.variant, Framework: slices.Contains(frameworkFamilies, c.family)})
		entrants = append(entrants, &entrant{url: url, shape: b.shape, contender: c})
	}
	var errs []error
	attempt := func(i int, step func()) {
		c := &result.Contenders[i]
		if c.Error != "" || !o.with.MatchString(c.Name()) {
			return
		}
		pprof.Do(ctx, pprof.Labels("case", b.name, "contender", c.Name()), func(ctx context.Context) {
			entrants[i].ctx = ctx
			if err := try(step); err != nil {
				c.Error = err.Error()
				errs = append(errs, fmt.Errorf("%s: %s: %w", b.name, c.Name(), err))
				entrants[i].leave()
			}
		})
	}
	for round := range o.rounds + 1 {
		for turn := range entrants {
			// Each round starts with another, so that no one always goes first.
			i := (turn + round) % len(entrants)
			attempt(i, func() {
				r := b.load.round(entrants[i], o.time)
				if round > 0 {
					result.Contenders[i].Rounds = append(result.Contenders[i].Rounds, r)
				}
				// A broker in this process would leave its heap to the others.
				if url == "" || b.load.alone {
					entrants[i].finish()
				}
			})
		}
	}
	for i, e := range entrants {
		attempt(i, e.finish)
	}
	return result, errors.Join(errs...)
}

// An entrant is a contender during one case.
type entrant struct {
	contender
	ctx   context.Context
	url   string
	shape shape
	// backlog is how many messages it should take a round to drain.
	backlog   int
	stopwatch stopwatch

	// These last for as long as it stays connected.
	*session
	client client
	// check, if set, must pass before it disconnects.
	check func()
}

// connect opens a new destination unless one is open, and reports whether it did.
func (e *entrant) connect() bool {
	if e.session != nil {
		return false
	}
	e.session = newSession(e.ctx, e.url, e.shape, newName())
	e.client = e.open(e.session)
	return true
}

func (e *entrant) bulkOpener() opener {
	if e.bulk != nil {
		return e.bulk
	}
	return e.open
}

func (e *entrant) finish() {
	if e.check != nil {
		e.check()
	}
	e.leave()
}

func (e *entrant) leave() {
	if e.session != nil {
		e.close()
	}
	e.session, e.client, e.check = nil, client{}, nil
}

func byCallers(callers int) string {
	if callers == 1 {
		return "1-caller"
	}
	return fmt.Sprintf("%d-callers", callers)
}

func byLoad(callers, batch int) string {
	if batch > 1 {
		return fmt.Sprintf("batches-of-%d", batch)
	}
	return byCallers(callers)
}
