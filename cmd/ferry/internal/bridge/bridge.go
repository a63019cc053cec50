// Package bridge moves the messages of a source to a destination on another bus.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/cmd/ferry/internal/pump"
	"github.com/ferry/ferry/core"
)

// Bridge acks a message only after the target has confirmed it, and never fails
// one. So a key's next message is not sent before that, and nothing is retried
// or dead-lettered at the source.
type Bridge struct {
	Target *core.Bus
	To     core.Destination

	// Moved counts the messages that the target has confirmed.
	Moved atomic.Int64

	hasPriorities bool
}

var outageBackoff = core.Backoff{Initial: 100 * time.Millisecond, Max: 5 * time.Second}

// Run waits out the target's outages, and stops at a message that it refuses.
// It closes sub.
func (b *Bridge) Run(ctx context.Context, sub *core.Subscription, limits pump.Limits) error {
	if err := pump.Consume(ctx, sub, limits, b.move); err != nil {
		return fmt.Errorf("%w\nwhat was not moved is still at the source", err)
	}
	return nil
}

func (b *Bridge) move(ctx context.Context, batch []*core.Delivery) error {
	var unfit error
	batch = slices.DeleteFunc(batch, func(d *core.Delivery) bool {
		err := b.Target.Validate(b.To, d.Message)
		if err != nil && unfit == nil {
			unfit = fmt.Errorf("the target cannot take message %q: %w", d.ID, err)
		}
		return err != nil
	})
	for failures := 1; len(batch) > 0; failures++ {
		var err error
		if batch, err = b.attempt(ctx, batch); err == nil {
			break
		}
		if ctx.Err() != nil || isFinal(err) {
			return fmt.Errorf("the target: %w", err)
		}
		b.Target.Logger().Warn("the target has not confirmed; trying again", "error", err)
		select {
		case <-time.After(outageBackoff.Delay(failures)):
		case <-ctx.Done():
		}
	}
	return unfit
}

func isFinal(err error) bool {
	return slices.ContainsFunc(
		[]error{core.ErrRefused, core.ErrInvalid, core.ErrTooLarge, core.ErrNotFound, core.ErrClosed},
		func(final error) bool { return errors.Is(err, final) },
	)
}

// attempt publishes once, acks what was stored, and returns the rest.
func (b *Bridge) attempt(ctx context.Context, batch []*core.Delivery) (rest []*core.Delivery, err error) {
	msgs := make([]*core.Message, len(batch))
	for i, d := range batch {
		if msgs[i] = d.Message; d.ID == "" {
			// Every attempt must send the same one.
			d.ID = core.NewID()
		}
		if queue, ok := b.To.(core.Queue); ok && d.Priority == core.High && !b.hasPriorities {
			if err := b.Target.Declare(ctx, queue.WithPriorities()); err != nil {
				return batch, err
			}
			b.hasPriorities = true
		}
	}
	err = b.Target.Publish(ctx, b.To, msgs...)
	failure, itemized := errors.AsType[*core.PublishError](err)
	for i, d := range batch {
		if err == nil || itemized && failure.Results[i].Outcome == core.Stored {
			d.Ack()
			b.Moved.Add(1)
		} else {
			rest = append(rest, d)
		}
	}
	return rest, err
}
