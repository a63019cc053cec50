package kafka

import (
	"context"
	"errors"
	"sync"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// stockAckedLimit is Kafka's default for offset.metadata.max.bytes.
const stockAckedLimit = 4096

// committer commits the feeds of one member.
type committer struct {
	*reader
	session *session

	// turn is held throughout a commit, so that an older one cannot land last.
	turn       sync.Mutex
	ackedLimit int

	mu sync.Mutex
	// confirmed is what the coordinator has taken for each feed.
	confirmed map[*feed]logkit.Checkpoint
}

func newCommitter(r *reader, s *session) *committer {
	return &committer{reader: r, session: s, ackedLimit: stockAckedLimit, confirmed: map[*feed]logkit.Checkpoint{}}
}

// add commits a feed soon even if it stays idle, so that Kafka's tools show its lag.
func (c *committer) add(f *feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed[f] = logkit.Checkpoint{Offset: -1}
	c.pacer.Note()
}

// release has a feed's acks confirmed, and then never commits it again.
func (c *committer) release(f *feed) error {
	if err := c.flush(); err != nil {
		return err
	}
	c.turn.Lock()
	defer c.turn.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.confirmed, f)
	return nil
}

func (c *committer) run() error {
	for {
		if err := c.pacer.Wait(c.lost); err != nil {
			return err
		}
		if err := c.flush(); err != nil {
			return err
		}
	}
}

// flush commits until it succeeds, or the member has lost its place.
func (c *committer) flush() error {
	var pause backoff
	for c.lost.Err() == nil {
		err := c.commit(c.lost)
		if err == nil || codeOf(err) == sarama.ErrUnknownMemberId || errors.Is(err, driver.ErrRefused) || errors.Is(err, errNoTopic) {
			return err
		}
		if err := pause.wait(c.lost, err); err != nil {
			return err
		}
	}
	return context.Cause(c.lost)
}

// commit sends what has changed, in one request.
func (c *committer) commit(ctx context.Context) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	var feeds []*feed
	changed := checkpoints{}
	c.mu.Lock()
	for f, confirmed := range c.confirmed {
		if now := f.checkpoint(c.ackedLimit); now != confirmed {
			feeds, changed[f.partition] = append(feeds, f), now
		}
	}
	c.mu.Unlock()
	if len(feeds) == 0 {
		return nil
	}
	if err := c.client.commit(ctx, c.session.group, c.topic, c.session.identity(), changed); err != nil {
		if codeOf(err) == sarama.ErrOffsetMetadataTooLarge {
			c.ackedLimit /= 4
		}
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range feeds {
		c.confirmed[f] = changed[f.partition]
	}
	return nil
}
