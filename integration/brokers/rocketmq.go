package brokers

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// The names in RocketMQ's routes.
const (
	RocketMQCluster    = "DefaultCluster"
	RocketMQBrokerName = "broker-a"
)

// Plain is the name server, which sends clients on to the broker at backend.
var rocketMQSpec = spec{
	image:        "apache/rocketmq:5.3.3",
	url:          url.URL{Scheme: "rocketmq"},
	ports:        map[Endpoint]int{Plain: 9876, backend: 0},
	standardPort: 9876,
	ready:        regexp.MustCompile(`The broker\[.*\] boot success`),
	prepare:      prepareRocketMQ,
	route:        routeRocketMQ,
	provision:    addRocketMQUser,
}

// The broker advertises the port that it listens on, so inside the container it
// must listen on the port that clients dial on the host.
func prepareRocketMQ(b *Broker) {
	port := b.ports[backend].host
	b.ports[backend] = portPair{host: port, container: port}
	b.ports[TLS] = portPair{host: b.ports[Plain].host}
}

// The broker has one address for everyone, so clients of URL cross the proxy
// too, on their way to the broker though not to the name server.
func routeRocketMQ(b *Broker) error {
	port, err := b.forward(backend)
	if err != nil {
		return err
	}
	b.ports[backend] = portPair{host: b.ports[backend].host, container: port}
	return routeTo(Plain)(b)
}

// RocketMQBrokerAddr returns the address that the name server gives out for the
// broker, or "" if b is not RocketMQ.
func (b *Broker) RocketMQBrokerAddr() string {
	if b.Name != RocketMQ {
		return ""
	}
	return loopback(b.ports[backend].container)
}

// MQAdmin runs RocketMQ's mqadmin as [Admin] and returns its output.
// The tool exits with status 0 even when its command fails.
func (b *Broker) MQAdmin(ctx context.Context, args ...string) (string, error) {
	if err := b.only(RocketMQ); err != nil {
		return "", err
	}
	return b.Exec(ctx, append([]string{"bash", configDir + "/mqadmin.sh"}, args...)...)
}

func addRocketMQUser(ctx context.Context, b *Broker) error {
	if !b.opts.ACL {
		return nil
	}
	for _, args := range [][]string{
		{"createUser", "-u", Limited.Name, "-p", Limited.Password, "-t", "Normal"},
		{"createAcl", "-s", "User:" + Limited.Name, "-r", "Topic:*,Group:*", "-a", "Pub,Sub,Get", "-d", "Allow"},
	} {
		out, err := b.MQAdmin(ctx, append(args, "-b", b.RocketMQBrokerAddr())...)
		if err != nil {
			return err
		}
		if !strings.Contains(out, "success") {
			return fmt.Errorf("mqadmin %s failed: %s", args[0], out)
		}
	}
	return nil
}
