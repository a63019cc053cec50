package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// catalogWait is the length of one long poll for new entries.
const catalogWait = 10 * time.Second

// catalog is the local copy of a topic that has one partition.
type catalog struct {
	client *client
	topic  blueprint
	// watching holds a value while one reader polls on behalf of all.
	watching chan struct{}

	mu      sync.Mutex
	entries [][]byte
	next    int64
	grown   chan struct{} // closed and replaced when entries are added
}

func newCatalog(c *client) *catalog {
	return &catalog{
		client:   c,
		watching: make(chan struct{}, 1),
		grown:    make(chan struct{}),
		topic: blueprint{
			name: c.names.catalog, partitions: 1, permissions: "Read and Write",
			settings: map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		},
	}
}

func (c *client) AppendCatalog(ctx context.Context, entry []byte) error {
	if _, err := c.ensureTopic(ctx, c.catalog.topic); err != nil {
		return err
	}
	err := c.produce(ctx, target{topic: c.catalog.topic.name}, []*driver.Record{{Body: entry, Time: time.Now().UnixMilli()}})
	if each, ok := errors.AsType[driver.SendErrors](err); ok {
		return each[0]
	}
	return err
}

func (c *client) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	err := c.catalog.awaitMore(ctx, beyond)
	if err == nil {
		err = c.catalog.catchUp(ctx)
	}
	switch {
	case !errors.Is(err, errNoTopic):
	case c.cfg.Verify:
		err = c.catalog.topic.missing()
	case beyond >= 0:
		// Reading creates nothing, so that it needs no right to.
		err = sleep(ctx, driver.PollInterval)
	default:
		err = nil
	}
	if err != nil {
		return nil, err
	}
	entries, _, _ := c.catalog.state()
	return entries, nil
}

func (c *catalog) state() (entries [][]byte, next int64, grown <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.entries), c.next, c.grown
}

func (c *catalog) awaitMore(ctx context.Context, beyond int) error {
	for {
		entries, next, grown := c.state()
		if len(entries) > beyond {
			return nil
		}
		select {
		case c.watching <- struct{}{}:
			err := c.read(ctx, next, catalogWait)
			<-c.watching
			if err != nil {
				return err
			}
		case <-grown:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// catchUp asks for the end, because a new leader's fetches may stop short of it.
func (c *catalog) catchUp(ctx context.Context) error {
	_, before, _ := c.state()
	end, err := c.client.listOffsets(ctx, c.topic.name, sarama.OffsetNewest)
	if err != nil {
		return err
	}
	if end[0] < before {
		c.add(before, page{}) // The topic was deleted and made again.
	}
	for {
		_, next, _ := c.state()
		if next >= end[0] {
			return nil
		}
		if err := c.read(ctx, next, pollWait); err != nil {
			return err
		}
	}
}

func (c *catalog) read(ctx context.Context, from int64, wait time.Duration) error {
	p, err := c.client.fetchOne(ctx, c.topic.name, 0, from, wait)
	if codeOf(err) == sarama.ErrOffsetOutOfRange {
		var first offsets
		if first, err = c.client.listOffsets(ctx, c.topic.name, sarama.OffsetOldest); err == nil {
			c.client.cfg.Logger.Error("entries of the catalog were deleted; its topic must never expire", "topic", c.topic.name)
			p.next = first[0]
		}
	}
	if err == nil {
		c.add(from, p)
	}
	return err
}

// add takes in a page, unless another reader has been faster.
func (c *catalog) add(from int64, p page) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next != from {
		return
	}
	c.next = p.next
	if len(p.deliveries) == 0 {
		return
	}
	for _, d := range p.deliveries {
		c.entries = append(c.entries, d.Record.Body)
	}
	close(c.grown)
	c.grown = make(chan struct{})
}
