package pump

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

// Lines publishes a message for each line of text, in order.
type Lines struct {
	Bus *core.Bus
	To  core.Destination
	// Parse may not keep its argument.
	Parse func(text []byte) (*core.Message, error)
	// Grace is how long to go on reading after an interrupt, so that a writer
	// that was interrupted too can finish.
	Grace time.Duration

	// Published counts the messages that the broker has confirmed.
	Published atomic.Int64
	// through is the last line of the batches that were confirmed whole.
	through int
}

type numbered struct {
	line    int
	message *core.Message
}

// Run stops at the first line that it cannot read or publish. Its error says
// which lines were published and which were not.
func (l *Lines) Run(ctx context.Context, in io.Reader) error {
	reading, stopReading := Linger(ctx, l.Grace)
	defer stopReading()
	sending, stopSending := Linger(ctx, l.Grace+drainTimeout)
	defer stopSending()

	batches := newBatcher[numbered]()
	read := make(chan error, 1)
	go func() {
		defer batches.close()
		// An interrupt may have cut the writer off in the middle of a line.
		trustEnd := func() bool { return ctx.Err() == nil }
		read <- readLines(reading, in, trustEnd, func(number int, text []byte) error {
			m, err := l.Parse(text)
			if err == nil {
				err = l.Bus.Validate(l.To, m)
			}
			if err != nil {
				return &LineError{number, err}
			}
			if !batches.put(numbered{number, m}, m) {
				return context.Canceled
			}
			return nil
		})
	}()

	for batch := batches.take(); len(batch) > 0; batch = batches.take() {
		if err := l.publish(sending, batch); err != nil {
			stopReading()
			batches.close()
			<-read //nolint:errcheck // The reader was stopped, so its error says nothing.
			return err
		}
	}
	err := <-read
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, l.account(nil, nil))
	}
	return nil
}

func (l *Lines) publish(ctx context.Context, batch []numbered) error {
	msgs := make([]*core.Message, len(batch))
	for i, n := range batch {
		msgs[i] = n.message
	}
	err := l.Bus.Publish(ctx, l.To, msgs...)
	if err == nil {
		l.Published.Add(int64(len(batch)))
		l.through = batch[len(batch)-1].line
		return nil
	}
	var results []core.PublishResult
	if failure, ok := errors.AsType[*core.PublishError](err); ok {
		results = failure.Results
		for _, r := range results {
			if r.Err != nil {
				err = r.Err
				break
			}
		}
	}
	return fmt.Errorf("%w\n%s", err, l.account(batch, results))
}

// account lists the stretches of lines that have one outcome, given the results
// of the batch that failed, if one did.
func (l *Lines) account(batch []numbered, results []core.PublishResult) string {
	type stretch struct {
		first, last int
		outcome     core.Outcome
	}
	var stretches []stretch
	if l.through > 0 {
		stretches = append(stretches, stretch{1, l.through, core.Stored})
	}
	for i, r := range results {
		if r.Outcome == core.Stored {
			l.Published.Add(1)
		}
		if n := len(stretches); n > 0 && stretches[n-1].outcome == r.Outcome {
			stretches[n-1].last = batch[i].line
		} else {
			stretches = append(stretches, stretch{batch[i].line, batch[i].line, r.Outcome})
		}
	}
	if n := len(stretches); n > 0 && stretches[n-1].outcome == core.Refused {
		stretches = stretches[:n-1]
	}
	if len(stretches) == 0 {
		return "nothing was published"
	}
	words := map[core.Outcome]string{core.Stored: "published", core.Refused: "not published", core.Unknown: "may have been published"}
	var text strings.Builder
	for _, s := range stretches {
		if s.first == s.last {
			fmt.Fprintf(&text, "line %d: %s\n", s.first, words[s.outcome])
		} else {
			fmt.Fprintf(&text, "lines %d-%d: %s\n", s.first, s.last, words[s.outcome])
		}
	}
	fmt.Fprintf(&text, "from line %d on: not published", stretches[len(stretches)-1].last+1)
	return text.String()
}
