package brokers

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
)

// An Endpoint is one way in to a broker.
type Endpoint string

const (
	// Plain is unencrypted. RabbitMQ, ActiveMQ and RocketMQ check credentials here too.
	Plain Endpoint = "plain"
	// TLS is on every message broker. RocketMQ serves it on the same ports as Plain.
	TLS Endpoint = "tls"
	// MTLS demands a client certificate, on Kafka and ActiveMQ. See also [WithClientCertRequired].
	MTLS Endpoint = "mtls"
	// SASL is Kafka's listener for PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER.
	SASL Endpoint = "sasl"
	// SASLTLS is SASL over TLS.
	SASLTLS Endpoint = "sasltls"
	// OpenWire is ActiveMQ's native protocol, which JMS clients speak.
	OpenWire Endpoint = "openwire"
	// JMSTransformer is like ActiveMQ's Plain, with transport.transformer=jms. What arrives
	// by Plain, a stock connector, reaches JMS clients as a BytesMessage of raw AMQP.
	JMSTransformer Endpoint = "jms"

	proxied Endpoint = "proxied" // the address in ProxiedURL
	backend Endpoint = "backend" // a port that clients learn of from the broker itself
)

// A portPair is an endpoint's port on the host and in the container.
// The container's is zero if Docker does not publish the port.
type portPair struct{ host, container int }

// Addr returns the host:port of an endpoint, or "" if the broker has no such endpoint.
func (b *Broker) Addr(e Endpoint) string {
	p, ok := b.ports[e]
	if !ok {
		return ""
	}
	return loopback(p.host)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// assignPorts chooses host ports up front, because some brokers advertise
// their own address and because Docker's choice would change at a restart.
func (b *Broker) assignPorts() error {
	b.ports = make(map[Endpoint]portPair)
	for e, inside := range b.spec.ports {
		port := b.spec.standardPort
		if e != Plain || !b.opts.standardPort || !portFree(port) {
			var err error
			if port, err = pickPort(); err != nil {
				return err
			}
		}
		b.ports[e] = portPair{host: port, container: inside}
	}
	return nil
}

// forward opens a port of the proxy that leads to an endpoint.
func (b *Broker) forward(to Endpoint) (port int, err error) {
	if port, err = pickPort(); err != nil {
		return 0, err
	}
	_, err = b.Proxy.Forward(loopback(port), b.Addr(to))
	return port, err
}

// routeTo is the route of a broker whose proxied clients enter by one endpoint.
func routeTo(e Endpoint) func(*Broker) error {
	return func(b *Broker) error {
		port, err := b.forward(e)
		b.ports[proxied] = portPair{host: port}
		return err
	}
}

// picked holds the ports that this process has handed out, bound yet or not.
var picked sync.Map

// pickPort stays below the ephemeral range, where an outgoing connection could
// take a port while its broker restarts.
func pickPort() (int, error) {
	for range 100 {
		port := 20000 + rand.IntN(12000)
		if _, seen := picked.LoadOrStore(port, true); !seen && portFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("no free port on loopback")
}

// FreeAddr returns an address on loopback for a server that must get it again after a restart.
func FreeAddr() (string, error) {
	port, err := pickPort()
	return loopback(port), err
}

func portFree(port int) bool {
	l, err := net.Listen("tcp", loopback(port))
	return err == nil && l.Close() == nil
}

// portTaken matches on text because that is all that Docker's errors carry.
func portTaken(err error) bool {
	return strings.Contains(err.Error(), "address already in use") ||
		strings.Contains(err.Error(), "port is already allocated")
}
