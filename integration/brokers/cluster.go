package brokers

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

const clusterNodes = 3

// A Cluster is three nodes of Kafka or RabbitMQ, numbered from 1. They are separate
// processes with their own data, in one container.
type Cluster struct {
	// URL names every node. All traffic of its clients crosses Proxy.
	URL   string
	Proxy *Proxy

	broker *Broker
}

// StartCluster runs a cluster of [Kafka] or [RabbitMQ], and waits until it is whole. The caller must close it.
func StartCluster(ctx context.Context, name string, opts ...Option) (*Cluster, error) {
	if name != Kafka && name != RabbitMQ {
		return nil, fmt.Errorf("brokers: no cluster of %q, want %s or %s", name, Kafka, RabbitMQ)
	}
	single := specs[name]
	s := &spec{
		image: single.image, user: single.user, url: single.url, clustered: true,
		ports: map[Endpoint]int{}, ready: regexp.MustCompile(`all nodes started`), route: routeNodes,
	}
	for node := 1; node <= clusterNodes; node++ {
		s.ports[nodeEndpoint(backend, node)] = 7000 + node
	}
	b, err := launch(ctx, name, s, append(opts, func(o *options) { o.NoProxy = false }))
	if err != nil {
		return nil, err
	}
	var hosts []string
	for node := 1; node <= clusterNodes; node++ {
		hosts = append(hosts, b.Addr(nodeEndpoint(proxied, node)))
	}
	u := s.url
	u.Host = strings.Join(hosts, ",")
	return &Cluster{URL: u.String(), Proxy: b.Proxy, broker: b}, nil
}

func nodeEndpoint(e Endpoint, node int) Endpoint { return e + Endpoint(strconv.Itoa(node)) }

func routeNodes(b *Broker) error {
	for node := 1; node <= clusterNodes; node++ {
		port, err := b.forward(nodeEndpoint(backend, node))
		if err != nil {
			return err
		}
		b.ports[nodeEndpoint(proxied, node)] = portPair{host: port}
	}
	return nil
}

// KillNode ends a node with SIGKILL. On Kafka it waits until other nodes lead
// its partitions; RabbitMQ holds its elections at once.
func (c *Cluster) KillNode(ctx context.Context, node int) error {
	if err := c.control(ctx, "kill", node); err != nil {
		return err
	}
	return c.awaitPartitions(ctx, node, func(p *sarama.PartitionMetadata) bool { return p.Leader > 0 && int(p.Leader) != node })
}

// StartNode starts a killed node on its data. It waits until the node is ready and, on Kafka, in sync.
func (c *Cluster) StartNode(ctx context.Context, node int) error {
	if err := c.control(ctx, "start", node); err != nil {
		return err
	}
	return c.awaitPartitions(ctx, node, func(p *sarama.PartitionMetadata) bool { return len(p.Isr) == len(p.Replicas) })
}

// awaitPartitions waits until a neighbour of node reports that all of Kafka's partitions are settled.
func (c *Cluster) awaitPartitions(ctx context.Context, node int, settled func(*sarama.PartitionMetadata) bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for ; c.broker.Name == Kafka; time.Sleep(100 * time.Millisecond) {
		partitions, err := c.partitions(node%clusterNodes + 1)
		if err == nil && !slices.ContainsFunc(partitions, func(p *sarama.PartitionMetadata) bool { return !settled(p) }) {
			break
		}
		if ctx.Err() != nil {
			return fmt.Errorf("brokers: partitions did not settle: %w", errors.Join(ctx.Err(), err))
		}
	}
	return nil
}

func (c *Cluster) control(ctx context.Context, verb string, node int) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	_, err := c.broker.Exec(ctx, "bash", configDir+"/node.sh", verb, strconv.Itoa(node))
	return err
}

// Leader returns the node that leads the most partitions or queues. Every node must be up.
func (c *Cluster) Leader(ctx context.Context) (int, error) {
	led := make([]int, 1+clusterNodes)
	if c.broker.Name == Kafka {
		partitions, err := c.partitions(1)
		if err != nil {
			return 0, err
		}
		for _, p := range partitions {
			led[max(p.Leader, 0)]++
		}
	} else {
		leaders, err := c.broker.Exec(ctx, "rabbitmqctl", "-n", "node1@localhost", "eval",
			"[amqqueue:get_pid(Q) || Q <- rabbit_amqqueue:list(), amqqueue:get_type(Q) =:= rabbit_quorum_queue].")
		if err != nil {
			return 0, err
		}
		for node := range led {
			led[node] = strings.Count(leaders, fmt.Sprintf("node%d@", node))
		}
	}
	most := slices.Max(led[1:])
	if most == 0 {
		return 0, errors.New("brokers: no node leads anything")
	}
	return 1 + slices.Index(led[1:], most), nil
}

// partitions asks a node of Kafka, past the proxy.
func (c *Cluster) partitions(node int) (all []*sarama.PartitionMetadata, err error) {
	b := sarama.NewBroker(c.broker.Addr(nodeEndpoint(backend, node)))
	if err := b.Open(sarama.NewConfig()); err != nil {
		return nil, fmt.Errorf("brokers: %w", err)
	}
	defer b.Close()
	metadata, err := b.GetMetadata(&sarama.MetadataRequest{Version: 7})
	if err != nil {
		return nil, fmt.Errorf("brokers: %w", err)
	}
	for _, t := range metadata.Topics {
		all = append(all, t.Partitions...)
	}
	return all, nil
}

// Logs returns all that the nodes have printed, each line after its node's number.
func (c *Cluster) Logs(ctx context.Context) (string, error) {
	return c.broker.Exec(ctx, "bash", "-c", "cd /tmp && grep -a '' [123].log")
}

// Close removes the container with its data, and the proxy.
func (c *Cluster) Close() error { return c.broker.Close() }
