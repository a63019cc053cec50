package consume

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/filter"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/retry"
	"github.com/ferry/ferry/core/internal/topology"
)

// declareTimeout keeps one stalled attempt from holding up the next.
const declareTimeout = 30 * time.Second

var errReconnected = errors.New("ferry: the connection was lost for a while")

// A lane keeps a consumer joined to one of the sources that feed it: its own,
// or the queue of its retries or high-priority messages. It is a [driver.Member].
type lane struct {
	consumer *Consumer
	source   driver.Source
	urgent   bool
	// spec, if not nil, saves the first declaration.
	spec   *driver.Spec
	filter atomic.Pointer[filter.Filter]

	// These are guarded by the consumer's lock.
	joined  bool
	trouble error
	// outcome, if not nil, hears of the first join or of a final failure.
	outcome chan error
}

// join runs the lane and waits until it has joined.
func (l *lane) join(ctx context.Context) error {
	c := l.consumer
	outcome := make(chan error, 1)
	c.mu.Lock()
	l.outcome = outcome
	c.spawn(l.run)
	c.mu.Unlock()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		return retry.Because(context.Cause(ctx), l.trouble)
	}
}

func (l *lane) run() {
	c := l.consumer
	c.mu.Lock()
	c.lanes = append(c.lanes, l)
	c.mu.Unlock()
	for failures := 1; ; failures++ {
		began := time.Now()
		err := l.consume()
		if c.intake.Err() != nil {
			if err != nil && !errors.Is(err, context.Canceled) {
				c.log.Warn("ferry: left without the broker's confirmation; messages may repeat", "error", err)
			}
			return
		}
		if time.Since(began) > time.Second && c.Health() == nil {
			failures = 1
		}
		if !l.failed(err) || !retry.Sleep(c.intake, failures) {
			return
		}
	}
}

func (l *lane) consume() error {
	c := l.consumer
	if l.spec == nil {
		ctx, cancel := context.WithTimeout(c.intake, declareTimeout)
		defer cancel()
		spec, err := c.env.Topology.Declare(ctx, l.source, l.standingWish())
		if err != nil {
			return err
		}
		l.spec = &spec
	}
	req := driver.Membership{Source: l.source, Spec: *l.spec, Window: c.cfg.Window, Reach: c.cfg.Reach, Stop: c.intake.Done()}
	l.spec = nil
	if wanted := c.cfg.Wish.Filter; wanted != nil && !l.source.Durable() {
		req.Spec.Subjects = wanted.Subjects
	}
	return c.env.Driver.Consume(c.link, req, l)
}

// standingWish restores the filter on a broker that has lost the group.
func (l *lane) standingWish() topology.Wish {
	return topology.Wish{Filter: l.consumer.cfg.Wish.Filter, Yield: true}
}

// failed notes a failure, and reports whether to try again.
func (l *lane) failed(err error) bool {
	if err == nil {
		err = errors.New("the broker ended the subscription")
	}
	c := l.consumer
	c.mu.Lock()
	news := l.trouble == nil
	l.trouble = fmt.Errorf("ferry: %s: %w", names.Format(l.source), err)
	final := l.outcome != nil && retry.Final(err)
	if final {
		l.outcome <- l.trouble
	}
	c.mu.Unlock()
	if news && !final {
		c.log.Warn("ferry: subscription interrupted; retrying", "error", err)
	}
	return !final
}

// Ready implements [driver.Member].
func (l *lane) Ready(replyAddress string) {
	c := l.consumer
	c.mu.Lock()
	rejoined := l.joined
	l.joined, l.trouble = true, nil
	if l.source.Kind == driver.Reply {
		c.address = replyAddress
	}
	if l.outcome != nil {
		l.outcome <- nil
		l.outcome = nil
	}
	c.mu.Unlock()
	if rejoined {
		c.log.Info("ferry: subscription resumed")
		if !l.source.Durable() {
			l.Gap(errReconnected)
		}
	}
}

// Gap implements [driver.Member].
func (l *lane) Gap(reason error) {
	c := l.consumer
	c.log.Warn("ferry: messages may have been missed", "reason", reason)
	if c.cfg.OnGap != nil {
		c.cfg.OnGap(reason)
	}
}
