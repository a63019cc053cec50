package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// sequence numbers the messages of a session from 0.
type sequence struct{ next atomic.Int64 }

func (s *sequence) take(n int) (first int) { return int(s.next.Add(int64(n))) - n }
func (s *sequence) count() int             { return int(s.next.Load()) }

const (
	pageBits = 1 << 20
	maxPages = 1 << 11
)

type page [pageBits / 64]atomic.Uint64

// A tally counts distinct messages, so that a repeat cannot hide a loss.
type tally struct {
	pages    [maxPages]atomic.Pointer[page]
	distinct atomic.Int64
	wanted   atomic.Int64
	first    atomic.Pointer[time.Time]
	reached  chan struct{}
}

func newTally() *tally { return &tally{reached: make(chan struct{}, 1)} }

// add notes a message. One that is damaged does not count, and so is missed.
func (t *tally) add(body []byte) {
	seq := seqOf(body)
	if seq < 0 || seq >= maxPages*pageBits {
		return
	}
	slot := &t.pages[seq/pageBits]
	if slot.Load() == nil {
		now := time.Now()
		t.first.CompareAndSwap(nil, &now)
		slot.CompareAndSwap(nil, new(page))
	}
	bit := uint64(1) << (seq % 64)
	if slot.Load()[seq%pageBits/64].Or(bit)&bit == 0 && t.distinct.Add(1) == t.wanted.Load() {
		select {
		case t.reached <- struct{}{}:
		default:
		}
	}
}

func (t *tally) count() int { return int(t.distinct.Load()) }

// await returns once n messages have arrived, and fails if they stop coming before that.
func (t *tally) await(ctx context.Context, n int) error {
	t.wanted.Store(int64(n))
	stalled := time.NewTicker(patience)
	defer stalled.Stop()
	for before := t.count(); t.count() < n; {
		select {
		case <-t.reached:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-stalled.C:
			if t.count() == before {
				return fmt.Errorf("only %d of %d messages arrived", before, n)
			}
			before = t.count()
		}
	}
	return nil
}
