package main

import (
	"slices"
	"time"

	"github.com/ferry/ferry/benchmarks/internal/report"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// A variation is Ferry with one thing changed.
type variation struct {
	name string
	load workload
	shape
	open opener
}

// wideCases returns a case for each backend, whose contenders are variations.
func wideCases(broker string) []benchmark {
	const callers = 64 // They share the waits for a disk or a broker.
	switch broker {
	case builtin:
		return []benchmark{
			varied("mem", 1, backendVariations(inMemory, 1), engineVariations(inMemory, 1)),
			varied("file", callers, backendVariations(onDisk, callers), engineVariations(onDisk, callers), pipeVariations()),
			varied("serve", callers, backendVariations(served, callers)),
		}
	case brokers.Postgres, brokers.Redis:
		return nil
	}
	return []benchmark{varied(broker, callers, backendVariations(nil, callers))}
}

// backendVariations are those in which backends can differ. The first changes nothing.
func backendVariations(url func(*session) string, callers int) []variation {
	flow, plain := flowing(callers, 1), ferry{url: url}.open
	with := func(message func(int) *core.Message) opener { return ferry{url: url, message: message}.open }
	return []variation{
		{"", flow, shape{}, plain},
		{"16 B bodies", flow, shape{}, with(sized(16))},
		{"16 KiB bodies", flow, shape{window: 2048}, with(sized(16 << 10))},
		{"512 KiB bodies", flow, shape{window: 64}, with(sized(512 << 10))},
		{"one key", flow, shape{}, with(withKeys(1))},
		{"a tenth fails once", flow, shape{}, failing(url).open},
		{"Open to first message", starting(), shape{}, plain},
		{"idle", idling(), shape{}, plain},
	}
}

func engineVariations(url func(*session) string, callers int) []variation {
	flow, inHundreds := flowing(callers, 1), flowing(callers, hundred)
	with := func(message func(int) *core.Message) opener { return ferry{url: url, message: message}.open }
	return []variation{
		{"no headers", flow, shape{}, with(withHeaders(0))},
		{"30 headers", flow, shape{}, with(withHeaders(30))},
		{"a million keys", flow, shape{}, with(withKeys(1_000_000))},
		{"a tenth fails once, keyed", flow, shape{keyed: true}, failing(url).open},
		{"1 group", flow, shape{}, ferry{url: url, topic: true}.open},
		{"100 groups, by delivery", inHundreds, shape{}, ferry{url: url, topic: true}.openGroups},
		{"selector passes 1 in 100", inHundreds, shape{}, ferry{url: url, topic: true}.openSelective},
		{"pull", flow, shape{}, ferry{url: url}.openPull},
		{"batch handler", flowingSteadily(callers), shape{}, ferry{url: url, batches: true}.open},
		{"typed handler, JSON", flow, shape{}, ferry{url: url}.openTyped},
		{"all middleware", flow, shape{}, ferry{url: url, extend: allMiddleware}.open},
	}
}

func varied(backend string, callers int, groups ...[]variation) benchmark {
	b := benchmark{
		name:  backend + "/wide",
		about: "Single messages flow through a queue to a router (" + byCallers(callers) + "). The ratio says how many times slower a variation is.",
	}
	byName := map[string]variation{}
	for _, v := range slices.Concat(groups...) {
		byName[v.name] = v
		b.contenders = append(b.contenders, contender{family: ferryFamily, variant: v.name, open: v.open})
	}
	b.load = workload{alone: true, round: func(e *entrant, d time.Duration) report.Round {
		v := byName[e.variant]
		e.shape = v.shape
		return v.load.round(e, d)
	}}
	return b
}
