package brokers

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"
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
	settle:       awaitRegistration,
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

// awaitRegistration waits until the name server has the broker's routes. The broker
// often skips its first registration, because it has not yet seen the name server
// answer, and would try again only after ten seconds.
func awaitRegistration(ctx context.Context, b *Broker) error {
	for {
		err := callRocketMQ(ctx, b.Addr(Plain), codeGetRoute, map[string]string{"topic": RocketMQCluster}, "")
		if err == nil {
			return nil
		}
		// Setting its permission, even to the usual read and write, makes it register.
		err = errors.Join(err, callRocketMQ(ctx, b.Addr(backend), codeUpdateBrokerConfig, nil, "brokerPermission=6"))
		select {
		case <-ctx.Done():
			return fmt.Errorf("broker not registered: %w", errors.Join(ctx.Err(), err))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// addRocketMQUser creates Limited. The configuration file can hold only one account.
func addRocketMQUser(ctx context.Context, b *Broker) error {
	if !b.opts.ACL {
		return nil
	}
	user := fmt.Sprintf(`{"username":%q,"password":%q,"userType":"Normal"}`, Limited.Name, Limited.Password)
	if err := callRocketMQ(ctx, b.Addr(backend), codeCreateUser, map[string]string{"username": Limited.Name}, user); err != nil {
		return err
	}
	subject := "User:" + Limited.Name
	acl := fmt.Sprintf(`{"subject":%q,"policies":[{"entries":[
		{"resource":"Topic:*","actions":["Pub","Sub","Get"],"decision":"Allow"},
		{"resource":"Group:*","actions":["Sub","Get"],"decision":"Allow"}]}]}`, subject)
	return callRocketMQ(ctx, b.Addr(backend), codeCreateACL, map[string]string{"subject": subject}, acl)
}
