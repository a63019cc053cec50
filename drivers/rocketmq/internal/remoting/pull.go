package remoting

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"
)

const (
	requestPull = 11

	pullHold         = 2
	pullSubscription = 4

	// holdTime is how long the broker keeps a pull that has nothing to return.
	holdTime = 15 * time.Second
)

// Pull is a request for messages.
type Pull struct {
	Group  string
	Queue  Queue
	Offset int64
	Limit  int
	// Tag, if set, lets the broker leave out most messages that have another.
	Tag string
	// WaitAs, if set, replaces Group in a pull that waits. The broker runs such a
	// pull again later, even if its connection has closed, and that brings a
	// deleted group back.
	WaitAs string
}

// Page is the answer to a pull.
type Page struct {
	// Messages are for [CutMessage].
	Messages []byte
	// Next is where to pull next. First and End are the bounds of the queue.
	Next, First, End int64
	// Moved says that the offset was out of bounds, or that an operator reset it.
	Moved bool
}

// PendingPage is a pull in flight.
type PendingPage struct {
	Offset int64
	call   *call
}

// Pull starts a pull that the broker answers at once.
func (c *Conn) Pull(p Pull) PendingPage { return c.pull(p, 0) }

func (c *Conn) pull(p Pull, hold time.Duration) PendingPage {
	flags := pullSubscription
	if hold > 0 {
		flags |= pullHold
		p.Group = cmp.Or(p.WaitAs, p.Group)
	}
	return PendingPage{p.Offset, c.start(requestPull, queueFields(p.Queue, fields{
		"consumerGroup": p.Group, "queueOffset": strconv.FormatInt(p.Offset, 10), "maxMsgNums": strconv.Itoa(p.Limit),
		"sysFlag": strconv.Itoa(flags), "suspendTimeoutMillis": strconv.FormatInt(hold.Milliseconds(), 10),
		"subscription": cmp.Or(p.Tag, "*"), "expressionType": "TAG", "subVersion": "0", "commitOffset": "0",
	}), nil, hold)}
}

// Wait returns the page.
func (p PendingPage) Wait(ctx context.Context) (Page, error) {
	response, err := p.call.wait(ctx)
	code := answerOf(err).code
	if err != nil && code != codeNothingNew && code != codePullAgain && code != codeOffsetMoved {
		return Page{}, err
	}
	next, nextErr := response.number("nextBeginOffset")
	first, firstErr := response.number("minOffset")
	end, endErr := response.number("maxOffset")
	page := Page{Messages: response.body, Next: next, First: first, End: end, Moved: code == codeOffsetMoved}
	return page, errors.Join(nextErr, firstErr, endErr)
}

// The broker overlooks, for up to 5 s, a message that arrives between its
// finding a queue empty and its parking the pull. Looking again finds it.
var secondLooks = [...]time.Duration{20 * time.Millisecond, 200 * time.Millisecond, 700 * time.Millisecond}

// Poll is a pull that waits for messages. After a while it returns an empty page.
func (c *Conn) Poll(ctx context.Context, p Pull) (Page, error) {
	held := c.pull(p, holdTime)
	for _, pause := range secondLooks {
		select {
		case <-held.call.done:
			return held.Wait(ctx)
		case <-ctx.Done():
			return Page{}, ctx.Err()
		case <-time.After(pause):
		}
		page, err := c.Pull(p).Wait(ctx)
		if err != nil || page.Next != p.Offset {
			return page, err
		}
	}
	return held.Wait(ctx)
}
