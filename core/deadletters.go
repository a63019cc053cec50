package core

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/consume"
	"github.com/ferry/ferry/core/internal/names"
)

// DeadLetters is the queue of the messages that a queue or group gave up on.
// ExpiresAt is ignored there, and a message that fails waits in place for ever.
func DeadLetters(of Source) Queue { return Queue(names.Dead.Of(locate(of)).Name) }

// DeadLetter is why a message was dead-lettered.
type DeadLetter struct {
	// Origin is the source's [NameOf].
	Origin   string
	Attempts int
	// Reason is the last error, cut to 512 bytes, or "expired".
	Reason string
}

// DeadLetterOf reads the "ferry-dead-" headers of a message, if it has them.
func DeadLetterOf(m *Message) (DeadLetter, bool) {
	attempts, err := strconv.Atoi(m.Headers[consume.HeaderDeadAttempts])
	return DeadLetter{Origin: m.Headers[consume.HeaderDeadOrigin], Attempts: attempts, Reason: m.Headers[consume.HeaderDeadReason]}, err == nil
}

// Peek returns up to limit messages that wait in a queue, and consumes none. It
// is meant for dead letters: it does not see delayed or High messages, or retries.
func (b *Bus) Peek(ctx context.Context, q Queue, limit int) ([]*Message, error) {
	if limit < 1 {
		return nil, invalid("the limit of Peek is %d; it must be positive", limit)
	}
	var msgs []*Message
	err := b.administer(ctx, q, func(ctx context.Context, src driver.Source) error {
		return b.peek(ctx, src, func(r *driver.Record) bool {
			msgs = append(msgs, messageOf(r, r.Attempts))
			return len(msgs) < limit
		})
	})
	return msgs, err
}

func (b *Bus) peek(ctx context.Context, src driver.Source, visit func(*driver.Record) bool) error {
	parts, err := b.partsOf(ctx, src)
	if err != nil || len(parts) == 0 {
		return err
	}
	return b.env.Driver.Peek(ctx, src, parts[0].spec, visit)
}

// Redrive sends the dead letters with the given IDs, or all if there are none,
// back to their origin alone, and returns how many it sent. They get all their
// attempts again, lose an ExpiresAt that has passed, and are outside their key's
// order. If an ID is not there, nothing is sent.
//
// It reads through the whole queue, so that must have no other consumer.
func (b *Bus) Redrive(ctx context.Context, origin Source, ids ...string) (redriven int, err error) {
	err = b.administer(ctx, DeadLetters(origin), func(ctx context.Context, dead driver.Source) error {
		if _, err := b.idleParts(ctx, dead); err != nil {
			return err
		}
		asked := make(map[string]bool, len(ids))
		for _, id := range ids {
			asked[id] = true
		}
		wanted := func(id string) bool { return asked[id] || len(ids) == 0 }
		count, err := b.countDeadLetters(ctx, dead, ids)
		if err == nil && count > 0 {
			redriven, err = consume.Redrive(ctx, &b.env, locate(origin), count, wanted)
		}
		return err
	})
	return redriven, err
}

// exactCountLimit is the backlog up to which dead letters are counted by looking
// at them. Beyond it the broker's figure serves, since a peek may hold them all.
const exactCountLimit = 10_000

// countDeadLetters fails if one of the IDs is not among them.
func (b *Bus) countDeadLetters(ctx context.Context, dead driver.Source, ids []string) (count int, err error) {
	if len(ids) == 0 {
		if info, err := b.inspect(ctx, dead); err != nil || info.Backlog > exactCountLimit {
			return int(info.Backlog), err
		}
	}
	absent := make(map[string]bool, len(ids))
	for _, id := range ids {
		absent[id] = true
	}
	err = b.peek(ctx, dead, func(r *driver.Record) bool {
		count++
		delete(absent, r.ID)
		return true
	})
	if err == nil && len(absent) > 0 {
		err = fmt.Errorf("%w: %s has no message with the ID %q", ErrNotFound, names.Format(dead), slices.Sorted(maps.Keys(absent)))
	}
	return count, err
}
