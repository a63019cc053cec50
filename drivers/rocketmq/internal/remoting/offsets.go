package remoting

import (
	"context"
	"errors"
	"strconv"
	"time"
)

const (
	requestCommitted = 14
	requestCommit    = 15
	requestStatus    = 28
	requestOffsetAt  = 29
	requestEnd       = 30
	requestFirst     = 31
)

func queueFields(q Queue, more fields) fields {
	more["topic"], more["queueId"] = q.Topic, strconv.Itoa(q.QueueId)
	return more
}

func (c *Conn) offset(ctx context.Context, code int, q Queue, args fields) (int64, error) {
	response, err := c.do(ctx, code, queueFields(q, args), nil)
	if err != nil {
		return 0, err
	}
	return response.number("offset")
}

// First returns the offset of the oldest message that retention has left.
func (c *Conn) First(ctx context.Context, q Queue) (int64, error) {
	offset, err := c.offset(ctx, requestFirst, q, fields{})
	return max(offset, 0), err
}

// End returns the offset after the newest message that can be pulled. It trails
// a confirmed send by a moment; see [Conn.AwaitIndex].
func (c *Conn) End(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, requestEnd, q, fields{})
}

// AwaitIndex waits until all that the broker has confirmed can be pulled. The
// broker confirms a message once it is in the log, and adds it to its queue later.
func (c *Conn) AwaitIndex(ctx context.Context) error {
	target := int64(-1)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		var out struct {
			Table fields `json:"table"`
		}
		err := c.exchange(ctx, requestStatus, nil, nil, &out)
		if answerOf(err).code == codeNoPermission {
			return nil // The caller is then a moment behind, which loses nothing.
		}
		if err != nil {
			return err
		}
		status := frame{Fields: out.Table}
		stored, storedErr := status.number("commitLogMaxOffset")
		behind, behindErr := status.number("dispatchBehindBytes")
		if target < 0 {
			target = stored
		}
		if err := errors.Join(storedErr, behindErr); err != nil || behind <= 0 || stored-behind >= target {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// OffsetAt returns the offset of the first message stored at or after t.
func (c *Conn) OffsetAt(ctx context.Context, q Queue, t time.Time) (int64, error) {
	return c.offset(ctx, requestOffsetAt, q, fields{"timestamp": strconv.FormatInt(t.UnixMilli(), 10)})
}

// Committed returns a group's offset, if it has one.
func (c *Conn) Committed(ctx context.Context, group string, q Queue) (offset int64, found bool, err error) {
	// Left to itself, the broker makes up an offset of 0 for a young queue.
	offset, err = c.offset(ctx, requestCommitted, q, fields{"consumerGroup": group, "setZeroIfNotFound": "false"})
	if answerOf(err).code == codeNoOffset {
		return 0, false, nil
	}
	return offset, err == nil, err
}

// Commit stores a group's offset, and waits for the broker to confirm it.
func (c *Conn) Commit(ctx context.Context, group string, q Queue, offset int64) error {
	args := fields{"consumerGroup": group, "commitOffset": strconv.FormatInt(offset, 10)}
	return c.exchange(ctx, requestCommit, queueFields(q, args), nil, nil)
}
