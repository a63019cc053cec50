package main

import (
	"slices"

	"github.com/ferry/ferry/integration/brokers"
)

func rabbitSuite() suite {
	var (
		ours      = ferry{}.contender()
		bulk      = rawRabbit{joined: true}.open
		raw       = []contender{{rawFamily, "amqp091", rawRabbit{}.open, bulk}, {rawFamily, "amqp091, joined writes", bulk, nil}, identifying(bulk)}
		watermill = []contender{
			{watermillFamily, "defaults", watermillRabbit(false), bulk},
			{watermillFamily, "tuned", watermillRabbit(true), bulk},
		}
		// The Go CDK's publisher has nothing to tune.
		publishers = slices.Concat([]contender{ours}, raw, watermill, []contender{{cdkFamily, "defaults", cdkRabbit(false), bulk}})
		consumers  = append(slices.Clone(publishers), contender{cdkFamily, "tuned", cdkRabbit(true), bulk})
		nearRaw    = targets(target(0.9, rawFamily))
	)
	publish := func(callers, batch int) benchmark {
		return benchmark{
			name: "rabbitmq/publish-" + byLoad(callers, batch), about: "Persistent, mandatory and confirmed, to a quorum queue.",
			load: publishing(callers, batch), contenders: publishers, targets: nearRaw,
		}
	}
	call := func(callers int, ratio float64) benchmark {
		return benchmark{
			name:  "rabbitmq/rpc-" + byCallers(callers),
			about: "Requests are confirmed by a quorum queue. The transient client's are not, so it is only a limit.",
			load:  requesting(callers),
			contenders: append(ferry{}.callers(callers), []contender{
				{watermillFamily, "defaults", watermillRabbitRPC{}.open, nil},
				{watermillFamily, "tuned", watermillRabbitRPC{tuned: true}.open, nil},
				{watermillFamily, "tuned, one reply queue and FanOut", watermillRabbitRPC{tuned: true, fanOut: true}.open, nil},
				{rawFamily, "amqp091", openConfirmedRPC, nil},
				{"raw and transient", "", openTransientRPC, nil},
			}...),
			targets: targets(target(ratio, watermillFamily)),
		}
	}
	return suite{broker: brokers.RabbitMQ, warmUp: raw[1:2], cases: []benchmark{
		publish(1, 1), publish(64, 1), publish(1, 100),
		{
			name: "rabbitmq/drain", about: "An empty handler drains a quorum queue, and acks.",
			load: draining(), contenders: consumers, targets: nearRaw,
		},
		{
			name: "rabbitmq/drain-slow-handler", about: "The handler takes 1 ms, and up to 64 may run at once.",
			load: draining(), shape: shape{slow: true}, contenders: consumers, targets: nearRaw,
		},
		call(1, 5), call(64, 40),
		{
			name: "rabbitmq/latency", about: "From the call of publish to the handler, at 1,000 messages a second through a quorum queue.",
			load: pacing(), contenders: slices.Concat([]contender{ours}, raw, watermill),
			targets: targets(target(1.2, rawFamily), target(1, watermillFamily)),
		},
	}}
}
