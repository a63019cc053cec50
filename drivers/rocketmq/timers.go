package rocketmq

import (
	"context"
	"time"
)

// A message cannot be taken out of the broker's timer. So the catalog notes when
// a source was emptied, and members drop what went into the timer before that.
// The broker stamps that moment on each message, rounded down to the second.
const (
	// timerIntake is time for the timer to take in what was just sent.
	timerIntake = 300 * time.Millisecond
	// clockSlack allows for the difference between the clocks of a cluster's brokers.
	clockSlack = 200 * time.Millisecond
)

// cutoffAt returns a time that is no later than the stamp of anything sent after
// an entry was stored. Both are Unix milliseconds.
func cutoffAt(stored int64) int64 {
	return time.UnixMilli(stored).Add(-clockSlack).Truncate(time.Second).UnixMilli()
}

// settledAfter returns when an entry's cutoff is beyond all that was sent before t.
func settledAfter(t time.Time) time.Time {
	return t.Add(timerIntake).Truncate(time.Second).Add(time.Second + clockSlack + 10*time.Millisecond)
}

// awaitSettled is bounded, since t may be by another clock. Waiting too little
// only lets old messages through.
func awaitSettled(ctx context.Context, t time.Time) error {
	return sleep(ctx, min(time.Until(settledAfter(t)), 2*time.Second))
}

// void reports whether the message was in the timer before a cutoff. The sender's
// clock must agree, in case the timer's has lagged.
func (in received) void(cutoff int64) bool { return in.queued > 0 && max(in.queued, in.born) < cutoff }
