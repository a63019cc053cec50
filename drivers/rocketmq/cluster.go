package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

const (
	// nameServerPatience is how long one name server gets while another is untried.
	nameServerPatience = 3 * time.Second
	// shunTime is how long records that can go anywhere avoid a broker that failed.
	shunTime = 30 * time.Second
)

// cluster finds brokers through the name servers.
type cluster struct {
	pool        remoting.Pool
	nameServers []string
	option      string

	mu        sync.Mutex
	preferred int
	brokers   map[string]remoting.Broker
	shunned   map[string]time.Time
}

func newCluster(cfg *driver.Config) *cluster {
	c := &cluster{nameServers: cfg.Hosts, option: cfg.Text("cluster"), shunned: map[string]time.Time{}}
	c.pool.Dialer = remoting.Dialer{Connect: cfg.Dial, Keys: remoting.Keys{Access: cfg.User, Secret: cfg.Password}}
	return c
}

// ask tries the name servers in turn, the last good one first. They share no
// state, and one that has just started knows nothing, so only success is final.
func (c *cluster) ask(ctx context.Context, question func(context.Context, *remoting.Conn) error) error {
	c.mu.Lock()
	first := c.preferred
	c.mu.Unlock()
	var errs []error
	for i := range c.nameServers {
		at := (first + i) % len(c.nameServers)
		patience := nameServerPatience
		if i == len(c.nameServers)-1 && !errors.Is(errors.Join(errs...), remoting.ErrNoTopic) {
			patience = time.Minute
		}
		err := c.askOne(ctx, c.nameServers[at], patience, question)
		if err == nil {
			c.mu.Lock()
			c.preferred = at
			c.mu.Unlock()
			return nil
		}
		if ctx.Err() != nil {
			return driver.NotSent(ctx.Err())
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *cluster) askOne(ctx context.Context, address string, patience time.Duration, question func(context.Context, *remoting.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := c.pool.Get(ctx, address)
	if err == nil {
		err = question(ctx, conn)
	}
	if err != nil && ctx.Err() != nil {
		return driver.NotSent(fmt.Errorf("rocketmq: name server %s did not answer within %v", address, patience))
	}
	return err
}

// refresh learns the brokers' addresses, and returns the sorted names of those
// in the cluster that have a master. There is at least one.
func (c *cluster) refresh(ctx context.Context) (masters []string, err error) {
	err = c.ask(ctx, func(ctx context.Context, conn *remoting.Conn) (err error) {
		masters, err = c.learn(ctx, conn)
		return err
	})
	return masters, err
}

func (c *cluster) learn(ctx context.Context, nameServer *remoting.Conn) (masters []string, err error) {
	brokers, err := nameServer.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	for name, b := range brokers {
		if b.Master() != "" && (c.option == "" || b.Cluster == c.option) {
			masters = append(masters, name)
		}
	}
	switch {
	case masters == nil && c.option != "":
		return nil, driver.NotSent(fmt.Errorf("rocketmq: no master is registered in the cluster that the URL names; there are %q", clustersOf(brokers)))
	case masters == nil:
		return nil, driver.NotSent(errors.New("rocketmq: no master broker is registered with the name server"))
	}
	slices.Sort(masters)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.brokers = brokers
	return masters, nil
}

func clustersOf(brokers map[string]remoting.Broker) []string {
	var names []string
	for _, b := range brokers {
		names = append(names, b.Cluster)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// name returns the cluster in which Ferry creates and deletes. It follows a refresh.
func (c *cluster) name() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := clustersOf(c.brokers)
	if c.option == "" && len(all) > 1 {
		return "", driver.Refused(fmt.Errorf("rocketmq: the name servers know the clusters %q; choose one with the URL option cluster", all))
	}
	return cmp.Or(c.option, all[0]), nil
}

// survey returns the cluster's masters and, sorted by broker, where a topic is.
func (c *cluster) survey(ctx context.Context, topic string) (masters []string, route []remoting.Placement, err error) {
	err = c.ask(ctx, func(ctx context.Context, conn *remoting.Conn) error {
		// The brokers come first: only a name server that knows them is believed about an absent route.
		known, err := c.learn(ctx, conn)
		if err == nil {
			masters = known
			route, err = conn.Route(ctx, topic)
		}
		return err
	})
	if err != nil && !errors.Is(err, remoting.ErrNoTopic) {
		return nil, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	route = slices.DeleteFunc(route, func(p remoting.Placement) bool {
		return c.option != "" && c.brokers[p.Broker].Cluster != c.option
	})
	slices.SortFunc(route, func(a, b remoting.Placement) int { return strings.Compare(a.Broker, b.Broker) })
	return masters, route, nil
}

func (c *cluster) address(broker string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if address := c.brokers[broker].Master(); address != "" {
		return address, nil
	}
	return "", driver.NotSent(fmt.Errorf("rocketmq: broker %q has no master at the name servers", broker))
}

// conn returns the shared connection to a broker's master.
func (c *cluster) conn(ctx context.Context, broker string) (*remoting.Conn, error) {
	address, err := c.address(broker)
	if err != nil {
		return nil, err
	}
	return c.pool.Get(ctx, address)
}

// dial returns a connection to a broker's master that the caller must close.
func (c *cluster) dial(ctx context.Context, broker string) (*remoting.Conn, error) {
	address, err := c.address(broker)
	if err != nil {
		return nil, err
	}
	return c.pool.Dial(ctx, address)
}

// on runs do on the shared connection to a broker.
func (c *cluster) on(ctx context.Context, broker string, do func(*remoting.Conn) error) error {
	conn, err := c.conn(ctx, broker)
	if err != nil {
		return err
	}
	return do(conn)
}

func (c *cluster) ping(ctx context.Context, broker string) error {
	return c.on(ctx, broker, func(conn *remoting.Conn) error { return conn.Ping(ctx) })
}

// deleteTopic removes a topic from the brokers, and its route from the name
// servers. One that is down will start without it.
func (c *cluster) deleteTopic(ctx context.Context, topic string, brokers []string) error {
	cluster, err := c.name()
	if err != nil {
		return err
	}
	err = each(ctx, brokers, func(ctx context.Context, broker string) error {
		return c.on(ctx, broker, func(conn *remoting.Conn) error { return conn.DeleteTopic(ctx, topic) })
	})
	if err != nil {
		return err
	}
	return each(ctx, c.nameServers, func(ctx context.Context, address string) error {
		err := c.askOne(ctx, address, driver.DialTimeout, func(ctx context.Context, conn *remoting.Conn) error {
			return conn.DeleteRoute(ctx, cluster, topic)
		})
		if errors.Is(err, driver.ErrNotSent) {
			return ctx.Err()
		}
		return err
	})
}

func (c *cluster) shun(broker string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shunned[broker] = time.Now().Add(shunTime)
}

// healthy leaves out the queues of shunned brokers, unless that leaves none.
func (c *cluster) healthy(queues []remoting.Queue) []remoting.Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	for broker, until := range c.shunned {
		if time.Now().After(until) {
			delete(c.shunned, broker)
		}
	}
	if len(c.shunned) == 0 {
		return queues
	}
	rest := slices.DeleteFunc(slices.Clone(queues), func(q remoting.Queue) bool { return !c.shunned[q.BrokerName].IsZero() })
	if len(rest) == 0 {
		return queues
	}
	return rest
}

func (c *cluster) hasMaster(broker string) bool {
	_, err := c.address(broker)
	return err == nil
}
