package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// identifiedFamily is a raw client that sends what the contract adds to a
// message. The broker has to read, store and deliver those fields too.
const identifiedFamily = "raw with an ID and a time"

func identifying(open opener) contender {
	return contender{family: identifiedFamily, open: func(s *session) client {
		s.identified = true
		return open(s)
	}}
}

// identity returns the headers in which Ferry sends an ID and a time.
func identity() [2][2]string {
	return [2][2]string{{driver.WatermillID, core.NewID()}, {"ferry-time", strconv.FormatInt(time.Now().UnixMilli(), 10)}}
}

// gathering joins the batches of all waiting callers into one write.
func gathering[M any](s *session, write func([]M) error) func([]M) error {
	type call struct {
		msgs []M
		done chan error
	}
	calls := make(chan call, 256)
	s.spawn(1, func() error {
		var waiting []call
		var msgs []M
		for {
			select {
			case c := <-calls:
				waiting, msgs = append(waiting[:0], c), append(msgs[:0], c.msgs...)
			case <-s.ctx.Done():
				return nil
			}
			for len(calls) > 0 {
				c := <-calls
				waiting, msgs = append(waiting, c), append(msgs, c.msgs...)
			}
			err := write(msgs)
			for _, c := range waiting {
				c.done <- err
			}
		}
	})
	return func(msgs []M) error {
		c := call{msgs, make(chan error, 1)}
		calls <- c
		return <-c.done
	}
}

// switchboard hands replies to the callers of a hand-written RPC.
type switchboard struct{ waiting sync.Map }

func (b *switchboard) call(ctx context.Context, request []byte, send func() error) ([]byte, error) {
	reply := make(chan []byte, 1)
	b.waiting.Store(seqOf(request), reply)
	if err := send(); err != nil {
		return nil, err
	}
	select {
	case body := <-reply:
		return body, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (b *switchboard) answer(body []byte) {
	if reply, ok := b.waiting.LoadAndDelete(seqOf(body)); ok {
		reply.(chan []byte) <- body
	}
}

// receiving runs handle on n goroutines, for what comes out of a channel.
func receiving[M any](s *session, n int, msgs <-chan M, handle func(M) error) {
	s.spawn(n, func() error {
		for {
			select {
			case m, ok := <-msgs:
				if !ok {
					return nil
				}
				if err := handle(m); err != nil {
					return err
				}
			case <-s.ctx.Done():
				return nil
			}
		}
	})
}
