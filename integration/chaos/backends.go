package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/integration/brokers"
)

// Backend is something to run the workload on.
type Backend struct {
	Name string
	// timeout is how long, at most, a silent member keeps its shards with the default settings.
	timeout time.Duration
	// divisor scales the messages and the rate down.
	divisor int
	perform func(*run) error
}

// RabbitMQ's default of 30 minutes is more than a handler can outlast here.
var consumerTimeout = brokers.WithConsumerTimeout(20 * time.Second)

// Backends returns them all, the slowest first.
func Backends() []Backend {
	return []Backend{
		{"rabbitmq-cluster", 30 * time.Second, 5, onCluster(brokers.RabbitMQ, consumerTimeout)},
		{"rabbitmq", 30 * time.Second, 1, onContainer(brokers.RabbitMQ, consumerTimeout)},
		{"activemq", 30 * time.Second, 5, onContainer(brokers.ActiveMQ)},
		{"kafka-cluster", 10 * time.Second, 5, onCluster(brokers.Kafka)},
		{"rocketmq", 10 * time.Second, 1, onContainer(brokers.RocketMQ)},
		{"kafka", 10 * time.Second, 1, onContainer(brokers.Kafka)},
		{"ferry", 10 * time.Second, 1, onServer},
		{"file", 0, 1, onFile},
	}
}

// A broker is a networked backend that is running.
type broker interface {
	// crash kills it as a storm ends, and returns when it is whole and work has resumed.
	crash(*run, *storm)
}

// A lone broker has one node, so work can resume only once that is back.
type lone struct {
	kill, restart func(context.Context) error
}

func (b lone) crash(r *run, faults *storm) {
	r.sleep(faults.climax)
	r.log.Info("fault", "kind", "kill broker")
	r.must(b.kill(r.ctx))
	faults.Wait()
	r.sleep(settleTime)
	r.must(b.restart(r.ctx))
	r.recovers(time.Now())
}

// A cluster must resume work while the node that led the most is still down.
type cluster struct{ *brokers.Cluster }

func (c cluster) crash(r *run, faults *storm) {
	faults.Wait()
	node, err := c.Leader(r.ctx)
	if err != nil {
		r.fail(err)
		return
	}
	r.log.Info("fault", "kind", "kill leader", "node", node)
	r.must(c.KillNode(r.ctx, node))
	led := time.Now()
	r.sleep(settleTime)
	r.recovers(led)
	r.must(c.StartNode(r.ctx, node))
}

func onContainer(name string, opts ...brokers.Option) func(*run) error {
	return func(r *run) error {
		b, err := brokers.Start(r.ctx, name, opts...)
		if err != nil {
			return err
		}
		r.url = b.ProxiedURL
		r.storms(lone{b.Kill, b.Restart}, b.Proxy)
		return errors.Join(r.keepLogs(b.Logs), b.Close())
	}
}

func onCluster(name string, opts ...brokers.Option) func(*run) error {
	return func(r *run) error {
		c, err := brokers.StartCluster(r.ctx, name, opts...)
		if err != nil {
			return err
		}
		r.url = c.URL
		r.storms(cluster{c}, c.Proxy)
		return errors.Join(r.keepLogs(c.Logs), c.Close())
	}
}

func (r *run) keepLogs(read func(context.Context) (string, error)) error {
	logs, err := read(context.WithoutCancel(r.ctx))
	if err != nil {
		return fmt.Errorf("keep the broker's log: %w", err)
	}
	return os.WriteFile(filepath.Join(r.folder, "broker.log"), []byte(logs), 0o644)
}
