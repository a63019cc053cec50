// Package kafka registers the kafka:// scheme, for Apache Kafka 2.8 and later.
//
//	import _ "github.com/ferry/ferry/drivers/kafka"
//
// It uses sarama for the protocol and the assignors, one request at a time.
// Sarama's producers and consumers take no context and move single messages, so
// batching, sequence numbers and group membership are done here.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

func init() {
	driver.Register("kafka", driver.Scheme{Options: optionNames, Port: 9092, Open: open})
}

// client is the driver. It runs no goroutine between calls, apart from the one
// that sarama keeps for each connection.
type client struct {
	*cluster
	cfg     *driver.Config
	opts    *options
	names   *names
	catalog *catalog

	mu sync.Mutex
	// producers are those not in use, by topic.
	producers map[string][]*producer
	// abandoned are the member IDs that could not leave, by group.
	abandoned map[string][]string
}

func open(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	opts, err := readOptions(cfg)
	if err != nil {
		return nil, err
	}
	c := &client{
		cluster:   newCluster(cfg, opts),
		cfg:       cfg,
		opts:      opts,
		names:     newNames(cfg.Namespace),
		producers: map[string][]*producer{},
		abandoned: map[string][]string{},
	}
	c.catalog = newCatalog(c)
	if err := c.Ping(ctx); err != nil {
		c.pool.close()
		_, garbled := errors.AsType[sarama.PacketDecodingError](err)
		if garbled || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil, fmt.Errorf("%w (does the listener need tls=true, a client certificate or a user?)", err)
		}
		return nil, err
	}
	return c, nil
}

func (c *client) Traits() driver.Traits {
	return driver.Traits{Replay: true, Delete: true, ShardOf: c.opts.shardOf}
}

// Ping asks for metadata, since a broker lists its versions even to a stranger.
func (c *client) Ping(ctx context.Context) error {
	_, err := c.metadata(ctx, c.names.catalog)
	return err
}

func (c *client) Close(context.Context) error {
	c.pool.close()
	return nil
}
