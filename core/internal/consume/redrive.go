package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/outbound"
	"github.com/ferry/ferry/core/internal/retry"
)

// Redrive goes through the first count dead letters of origin. Those that are
// wanted go back to it alone. The rest go to the end of the queue, in their
// order, because a log cannot remove from its middle.
func Redrive(ctx context.Context, env *Env, origin driver.Source, count int, wanted func(id string) bool) (redriven int, err error) {
	c, err := Start(ctx, env, plumbingFor(names.Dead.Of(origin)))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	for count > 0 {
		batch, err := c.takeReady(ctx, count)
		if err != nil {
			return redriven, fmt.Errorf("ferry: waiting for %d more dead letters, which another reader may have taken: %w", count, err)
		}
		count -= len(batch)
		n, err := c.redrive(ctx, origin, batch, wanted)
		if redriven += n; err != nil {
			return redriven, err
		}
	}
	return redriven, nil
}

func (c *Consumer) takeReady(ctx context.Context, most int) ([]*Item, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	it, err := c.take(ctx)
	var batch []*Item
	for ; it != nil; it = c.poll() {
		if batch = append(batch, it); len(batch) == most {
			break
		}
	}
	return batch, err
}

func (c *Consumer) redrive(ctx context.Context, origin driver.Source, batch []*Item, wanted func(string) bool) (redriven int, err error) {
	retries := names.Retry.Of(origin).Destination
	jobs := make([]*outbound.Job, len(batch))
	for i, it := range batch {
		record := *it.Record
		record.Shard = 0
		jobs[i] = &outbound.Job{To: c.cfg.Source.Destination, Records: []*driver.Record{&record}}
		if wanted(record.ID) {
			jobs[i].To, record = retries, *revived(&record)
			// It would only be dead-lettered again, which is not what was asked.
			if record.ExpiresAt <= time.Now().UnixMilli() {
				record.ExpiresAt = 0
			}
		}
		c.env.Outbound.Submit(jobs[i])
	}
	for i, job := range jobs {
		c.env.Outbound.Wait(ctx, job)
		if failure := job.Err(); failure != nil {
			err = cmp.Or(err, failure)
			continue
		}
		c.Settle(batch[i], nil)
		if job.To == retries {
			redriven++
		}
	}
	return redriven, err
}
