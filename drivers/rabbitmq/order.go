package rabbitmq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"math/bits"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	maxPrefetch = math.MaxUint16
	// markerPatience ends the wait for a marker that a policy has dropped, or
	// that another consumer of a shared queue has taken.
	markerPatience = 10 * time.Second
)

var errShallow = errors.New("rabbitmq: more messages were handed back than this consumer can hold")

// deeper is the prefetch to try after [errShallow]. Keeping to powers of two
// stops members with different windows from outbidding each other for ever.
func deeper(prefetch int) int { return min(1<<bits.Len(uint(prefetch)), maxPrefetch) }

// handedBack is how often a quorum queue has taken a message back. It is 0 on a
// classic queue, which puts each one back in its place.
func handedBack(d *amqp.Delivery) int64 {
	if !d.Redelivered {
		return 0
	}
	acquired, _ := d.Headers["x-acquired-count"].(int64)
	delivered, _ := d.Headers["x-delivery-count"].(int64)
	return cmp.Or(acquired, delivered)
}

// restoreOrder starts from a consumer's first delivery, and returns the first
// deliveries in the order of their publishing. The rest follow in order.
//
// A quorum queue keeps what it takes back in a line of its own, served first,
// and adds to the end of that line. So when a consumer holds only the start of
// the line and then leaves, the oldest messages end up last. But an older message
// has always been taken back at least as often as a newer one, and is ahead of it
// if they are level, so sorting the whole line by that count restores the order.
// To find the end of the line, the first message is sent there as a marker.
//
// Silence alone does not show that the marker is gone, since the connection or the
// queue may have stalled. It counts only if it lasts after probe has reached the queue.
func restoreOrder(ctx context.Context, first amqp.Delivery, rest <-chan amqp.Delivery, prefetch int, patience time.Duration, probe func() error) ([]amqp.Delivery, error) {
	count := handedBack(&first)
	if count == 0 {
		return []amqp.Delivery{first}, nil
	}
	if err := first.Nack(false, true); err != nil {
		return nil, err
	}
	var line []amqp.Delivery
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for ended, probed := false, false; !ended; silence.Reset(patience) {
		if len(line) == prefetch {
			if prefetch < maxPrefetch {
				return nil, errShallow
			}
			break
		}
		select {
		case d, open := <-rest:
			if !open {
				return nil, amqp.ErrClosed
			}
			line, probed = append(line, d), false
			ended = handedBack(&d) == count+1 && d.MessageId == first.MessageId && bytes.Equal(d.Body, first.Body)
		case <-silence.C:
			if err := probe(); err != nil {
				return nil, err
			}
			ended, probed = probed, true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	slices.SortStableFunc(line, func(a, b amqp.Delivery) int { return cmp.Compare(handedBack(&b), handedBack(&a)) })
	return line, nil
}
