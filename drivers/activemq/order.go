package activemq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver/queuekit"
)

const (
	// maxLaps bounds the search for a message that the broker lists but never delivers.
	maxLaps = 5
	// browseLimit is reached if every message of the queue has just expired.
	browseLimit = 30 * time.Second
)

// receiveOldest waits for this consumer's turn on an exclusive queue, and
// returns the oldest message, after which the rest arrive in order.
//
// The broker puts what a departing consumer held at the back of its list of
// redeliveries. If that consumer had taken only part of the list, the list is
// now rotated, and newer messages come first. Browsing still shows the true
// order. Taking one message and leaving turns the list by one place, so this
// does that until the oldest comes up.
func (c *consumer) receiveOldest(ctx context.Context, log *slog.Logger) (*amqp.Message, error) {
	address := c.receiver.Address()
	var oldest string
	passed := map[string]bool{}
	for laps := 0; ; {
		if err := c.receiver.IssueCredit(1); err != nil {
			return nil, err
		}
		m, err := receive(ctx, c.receiver)
		if err != nil {
			return nil, err
		}
		id := messageID(m)
		// After a whole lap, another member has had a turn and taken the oldest.
		if oldest == "" || passed[id] {
			if oldest, err = c.cn.browseOldest(ctx, strings.TrimSuffix(address, exclusiveOption)); err != nil {
				return nil, err
			}
			clear(passed)
			laps++
		}
		if id == oldest {
			return m, nil
		}
		if laps > maxLaps {
			log.Warn("ferry: ActiveMQ does not deliver the oldest message first, so keys may be out of order", "queue", address)
			return m, nil
		}
		passed[id] = true

		if err := c.receiver.Close(untilBroken); err != nil {
			return nil, err
		}
		next, err := c.cn.newReceiver(address, amqp.ReceiverOptions{Credit: manualCredit})
		if err != nil {
			return nil, err
		}
		c.receiver = next
	}
}

// browseOldest returns the ID of a queue's first message.
func (cn *conn) browseOldest(ctx context.Context, queue string) (string, error) {
	browser, err := cn.newReceiver(queue, reading{browse: true}.options())
	if err != nil {
		return "", err
	}
	defer browser.Close(untilBroken)
	if err := browser.IssueCredit(1); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, browseLimit)
	defer cancel()
	m, err := receive(ctx, browser)
	if errors.Is(err, context.DeadlineExceeded) {
		// A stall looks the same, so the consumer starts again and does not guess.
		return "", fmt.Errorf("%w: a browse showed nothing within %v", queuekit.ErrClaimLost, browseLimit)
	} else if err != nil {
		return "", err
	}
	return messageID(m), nil
}
