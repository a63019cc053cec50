package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferry/ferry/core/internal/consume"
)

// BatchHandler handles many messages, of which no two share a key. Its error
// applies to all of them, unless it is a [BatchErrors].
type BatchHandler func(ctx context.Context, msgs []*Message) error

// BatchErrors fails single messages of a batch, by index. The rest are acked.
type BatchErrors map[int]error

func (e BatchErrors) Error() string {
	return fmt.Sprintf("ferry: %d messages of a batch failed", len(e))
}

// handle calls h, and sets the outcome of each message.
func (h BatchHandler) handle(ctx context.Context, msgs []*Message, errs []error) {
	err := func() (err error) {
		defer recoverInto(&err)
		return h(ctx, msgs)
	}()
	each, single := errors.AsType[BatchErrors](err)
	for i := range each {
		// Acking the rest could lose the message that was meant.
		if i < 0 || i >= len(errs) {
			single, err = false, fmt.Errorf("ferry: BatchErrors has index %d for a batch of %d", i, len(errs))
		}
	}
	for i := range errs {
		if errs[i] = err; single {
			errs[i] = each[i]
		}
	}
}

func batchRunner(h BatchHandler, mws []Middleware) func(context.Context, []*consume.Item, []error) {
	if len(mws) == 0 {
		return func(ctx context.Context, batch []*consume.Item, errs []error) {
			msgs := make([]*Message, len(batch))
			for i, it := range batch {
				msgs[i] = messageOf(it.Record, it.Failures)
			}
			h.handle(ctx, msgs, errs)
		}
	}
	each := chain(joinBatch, mws)
	return func(ctx context.Context, batch []*consume.Item, errs []error) {
		m := &meeting{expected: len(batch), changed: make(chan struct{}, 1)}
		for i, it := range batch {
			go func() {
				defer m.leave()
				errs[i] = each(context.WithValue(ctx, seatKey{}, seat{m, i}), messageOf(it.Record, it.Failures))
			}()
		}
		m.host(ctx, h)
	}
}
