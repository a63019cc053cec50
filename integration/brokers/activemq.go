package brokers

import (
	"net/url"
	"regexp"
)

// Clients without credentials have full rights, as on a stock broker.
var activeMQSpec = spec{
	image:        "apache/activemq-classic:6.3.3",
	url:          url.URL{Scheme: "activemq"},
	ports:        map[Endpoint]int{Plain: 5672, TLS: 5671, MTLS: 5673, JMSTransformer: 5674, OpenWire: 61616},
	standardPort: 5673, // RabbitMQ has 5672.
	ready:        regexp.MustCompile(`Apache ActiveMQ .* started`),
	route:        routeTo(Plain),
}
