package main

import (
	"slices"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/otel"
)

const plainFamily = "plain Ferry"

func inMemory(*session) string { return "mem://" }
func onDisk(s *session) string { return "file://" + s.dir() }

func builtinSuite() suite {
	return suite{broker: builtin, cases: slices.Concat(memoryCases(), fileCases(), serveCases())}
}

func memoryCases() []benchmark {
	plain := ferry{url: inMemory, topic: true}
	flow := func(name string, keyed bool) benchmark {
		return benchmark{
			name: name, about: "One caller publishes single messages, which an empty handler acks. NATS core has no acks, and only Ferry keeps keys in order.",
			load: flowing(1, 1), shape: shape{keyed: keyed},
			contenders: slices.Concat([]contender{plain.contender()}, goChannels(nil), []contender{
				{family: natsFamily, variant: "one connection", open: natsCore{}.open},
				{family: natsFamily, variant: "two connections", open: natsCore{apart: true}.open},
				{family: "the contract's copies alone", open: openCopies},
				{family: "a Go channel", open: openChannel},
			}),
			targets: targets(target(8, watermillFamily), target(3, natsFamily)), maxAllocs: 6,
		}
	}
	call := func(callers int, ratio float64) benchmark {
		return benchmark{
			name: "mem/rpc-" + byCallers(callers), about: "Callers wait for the echo of each request. NATS runs in this process.",
			load: requesting(callers),
			contenders: []contender{
				ferry{url: inMemory}.caller(),
				{family: watermillFamily, variant: "defaults", open: goChannelRPC(false)},
				{family: watermillFamily, variant: "tuned", open: goChannelRPC(true)},
				{family: natsFamily, variant: "one connection", open: natsCore{}.openRPC},
				{family: natsFamily, variant: "two connections", open: natsCore{apart: true}.openRPC},
			},
			targets: targets(target(ratio, natsFamily)),
		}
	}
	feature := func(name, about string, load workload, ratio float64, with ferry, more ...contender) benchmark {
		with.url, with.topic = inMemory, true
		return benchmark{
			name: name, about: about + " Plain Ferry is mem/publish-and-handle.", load: load,
			contenders: append([]contender{with.contender(), {family: plainFamily, open: plain.open}}, more...),
			targets:    targets(target(ratio, plainFamily)),
		}
	}
	return []benchmark{
		flow("mem/publish-and-handle", false),
		flow("mem/publish-and-handle-keyed", true),
		call(1, 2),
		call(64, 3),
		feature("mem/selector", "A selector of three comparisons passes every message.", flowing(1, 1), 0.85,
			ferry{where: "region = 'eu-west' AND tenant <> 'other' AND version > 3"}),
		feature("mem/batch-handler", "The handler takes batches.", flowingSteadily(1), 1, ferry{batches: true}),
		feature("mem/telemetry", "The OpenTelemetry SDK traces both sides, and samples nothing.", flowing(1, 1), 0.6,
			ferry{extend: telemetry(false)},
			contender{family: "Ferry with metrics too", open: ferry{url: inMemory, topic: true, extend: telemetry(true)}.open}),
		{
			name: "mem/middleware", about: "As mem/publish-and-handle, through retry, correlation, and dedup by ID in memory.",
			load:       flowing(1, 1),
			contenders: append([]contender{ferry{url: inMemory, topic: true, extend: ferryMiddleware}.contender()}, goChannels(watermillMiddleware)...),
			targets:    targets(target(8, watermillFamily)),
		},
	}
}

func fileCases() []benchmark {
	contenders := []contender{
		ferry{url: onDisk}.contender(),
		{family: jetStreamFamily, variant: "defaults", open: jetStream{}.open},
		{family: jetStreamFamily, variant: "tuned", open: jetStream{tuned: true}.open},
		{family: "Pebble", open: openPebble},
	}
	publish := func(callers, batch int, ratio float64) benchmark {
		return benchmark{
			name: "file/publish-" + byLoad(callers, batch), about: "A publish returns after its fsync. JetStream runs in this process, and always syncs.",
			load:       publishing(callers, batch),
			contenders: append(slices.Clone(contenders), contender{family: "appending to a file", open: openLog}),
			targets:    targets(target(ratio, jetStreamFamily)),
		}
	}
	return []benchmark{publish(1, 1, 1), publish(64, 1, 20), publish(1, 100, 10), {
		name: "file/drain", about: "A newly opened store hands its backlog to an empty handler, which acks. Pebble only reads.",
		load: draining(), contenders: contenders, targets: targets(target(3, jetStreamFamily)),
	}}
}

func ferryMiddleware(*session) ([]core.Option, []core.Middleware) {
	return nil, []core.Middleware{middleware.Correlation(), dedup.New(dedup.NewMemoryStore()), middleware.Retry(core.Backoff{Attempts: 3})}
}

func telemetry(metrics bool) func(*session) ([]core.Option, []core.Middleware) {
	return func(s *session) ([]core.Option, []core.Middleware) {
		tracer := trace.NewTracerProvider(trace.WithSampler(trace.NeverSample()))
		s.shutDown(tracer.Shutdown)
		options := []otel.Option{otel.WithTracerProvider(tracer)}
		if metrics {
			meter := metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))
			s.shutDown(meter.Shutdown)
			options = append(options, otel.WithMeterProvider(meter))
		}
		t := must(otel.New(options...))
		return []core.Option{core.WithPublishMiddleware(t.Publish)}, []core.Middleware{t.Handle}
	}
}
