package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// layoutLifetime is how soon added partitions are noticed.
const layoutLifetime = 30 * time.Second

// cluster knows which broker to ask. Whoever gets a bad answer makes it forget.
type cluster struct {
	pool  *pool
	seeds []string

	mu sync.Mutex
	// favourite answered last. Staying with it keeps the view from going back in time.
	favourite    string
	brokers      []string
	layouts      map[string]*layout
	coordinators map[string]string
}

// layout is where the partitions of a topic are. It never changes.
type layout struct {
	// leaders has an address for each partition, or "" during an election.
	leaders []string
	seen    time.Time
}

func newCluster(cfg *driver.Config, opts *options) *cluster {
	return &cluster{
		pool:         &pool{cfg: cfg, opts: opts, idle: map[string][]*conn{}},
		seeds:        cfg.Hosts,
		favourite:    cfg.Hosts[0],
		layouts:      map[string]*layout{},
		coordinators: map[string]string{},
	}
}

// askAny sends a request to the first broker that answers.
func askAny[Request, Response any](ctx context.Context, c *cluster,
	method func(*sarama.Broker, Request) (Response, error), request Request,
) (response Response, err error) {
	c.mu.Lock()
	addrs := slices.Concat([]string{c.favourite}, c.seeds, c.brokers)
	c.mu.Unlock()
	for i, addr := range addrs {
		if slices.Contains(addrs[:i], addr) {
			continue
		}
		response, err = ask(ctx, c.pool, addr, 0, method, request)
		if errors.Is(err, driver.ErrRefused) {
			break
		}
		c.mu.Lock()
		if err == nil {
			c.favourite = addr
		} else if c.favourite == addr && errors.Is(err, context.DeadlineExceeded) {
			// Callers with short deadlines would otherwise never get past a silent host.
			c.favourite = addrs[(slices.Index(addrs[1:], addr)+1)%(len(addrs)-1)+1]
		}
		c.mu.Unlock()
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return response, err
}

// metadata asks about at least one topic, and never creates any.
func (c *cluster) metadata(ctx context.Context, topics ...string) (*sarama.MetadataResponse, error) {
	response, err := askAny(ctx, c, (*sarama.Broker).GetMetadata, &sarama.MetadataRequest{Version: 7, Topics: topics})
	if err != nil {
		return nil, err
	}
	brokers := make([]string, len(response.Brokers))
	for i, b := range response.Brokers {
		brokers[i] = b.Addr()
	}
	c.mu.Lock()
	c.brokers = brokers
	c.mu.Unlock()
	return response, nil
}

func addressOf(response *sarama.MetadataResponse, id int32) string {
	for _, b := range response.Brokers {
		if b.ID() == id {
			return b.Addr()
		}
	}
	return ""
}

// layout returns what is known of a topic, or errNoTopic.
func (c *cluster) layout(ctx context.Context, topic string) (*layout, error) {
	c.mu.Lock()
	l := c.layouts[topic]
	c.mu.Unlock()
	if l != nil && time.Since(l.seen) < layoutLifetime {
		return l, nil
	}
	return c.freshLayout(ctx, topic)
}

func (c *cluster) freshLayout(ctx context.Context, topic string) (l *layout, err error) {
	err = settle(ctx, func() error {
		response, err := c.metadata(ctx, topic)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 {
			return sarama.ErrIncompleteResponse
		}
		t := response.Topics[0]
		if t.Err == sarama.ErrUnknownTopicOrPartition {
			return fmt.Errorf("kafka: %w: %q", errNoTopic, topic)
		}
		if t.Err == sarama.ErrNoError && len(t.Partitions) == 0 {
			t.Err = sarama.ErrLeaderNotAvailable
		}
		l = &layout{leaders: make([]string, len(t.Partitions)), seen: time.Now()}
		for _, p := range t.Partitions {
			if p.ID >= 0 && int(p.ID) < len(l.leaders) {
				l.leaders[p.ID] = addressOf(response, p.Leader)
			}
		}
		return failure(t.Err, "describe topic", topic)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		delete(c.layouts, topic)
		return nil, err
	}
	c.layouts[topic] = l
	return l, nil
}

func (c *cluster) forget(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.layouts, topic)
}

// leader returns the address of a partition's leader, or "".
func (l *layout) leader(partition int32) string {
	if int(partition) >= len(l.leaders) {
		return ""
	}
	return l.leaders[partition]
}

func noLeader(topic string) error {
	return failure(sarama.ErrLeaderNotAvailable, "find a leader in topic", topic)
}

// withLayout runs try until the topic's leaders have settled.
func (c *cluster) withLayout(ctx context.Context, topic string, try func(*layout) error) error {
	return settle(ctx, func() error {
		l, err := c.layout(ctx, topic)
		if err != nil {
			return err
		}
		if err = try(l); err != nil {
			c.forget(topic)
		}
		return err
	})
}

// withCoordinator runs try until the group's coordinator has settled.
func (c *cluster) withCoordinator(ctx context.Context, group string, try func(addr string) error) error {
	return settle(ctx, func() error {
		addr, err := c.coordinator(ctx, group)
		if err != nil {
			return err
		}
		if err = try(addr); isUnsettled(err) || err != nil && codeOf(err) == sarama.ErrNoError {
			c.mu.Lock()
			delete(c.coordinators, group)
			c.mu.Unlock()
		}
		return err
	})
}

func (c *cluster) coordinator(ctx context.Context, group string) (string, error) {
	c.mu.Lock()
	addr := c.coordinators[group]
	c.mu.Unlock()
	if addr != "" {
		return addr, nil
	}
	response, err := askAny(ctx, c, (*sarama.Broker).FindCoordinator, &sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: group})
	if err != nil {
		return "", err
	}
	if err := failure(response.Err, "find group", group); err != nil {
		return "", err
	}
	if response.Coordinator == nil {
		return "", sarama.ErrIncompleteResponse
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.coordinators[group] = response.Coordinator.Addr()
	return response.Coordinator.Addr(), nil
}

// withController runs try, which is about topic, until the controller has settled.
func (c *cluster) withController(ctx context.Context, topic string, try func(addr string) error) error {
	return settle(ctx, func() error {
		response, err := c.metadata(ctx, topic)
		if err != nil {
			return err
		}
		addr := addressOf(response, response.ControllerID)
		if addr == "" {
			return failure(sarama.ErrNotController, "find the controller for topic", topic)
		}
		return try(addr)
	})
}
