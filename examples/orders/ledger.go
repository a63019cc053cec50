package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
)

// A ledger is what the services did with the orders.
type ledger struct {
	mu sync.Mutex
	// billed and shipped have each customer's order IDs, as they were handled.
	billed, shipped map[string][]string
	cents           int64
	retried, dead   []string
	duplicates      int
	// outcomes counts the messages that a group is done with.
	outcomes int
	progress chan struct{}
}

func newLedger() *ledger {
	return &ledger{billed: map[string][]string{}, shipped: map[string][]string{}, progress: make(chan struct{}, 1)}
}

func (l *ledger) record(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.outcomes++
	select {
	case l.progress <- struct{}{}:
	default:
	}
}

func (l *ledger) bill(o Order, attempt int) {
	l.record(func() {
		l.billed[o.Customer] = append(l.billed[o.Customer], o.ID)
		l.cents += o.TotalCents
		if attempt > 1 {
			l.retried = append(l.retried, fmt.Sprintf("%q was billed on attempt %d", o.ID, attempt))
		}
	})
}

func (l *ledger) ship(o Order) {
	l.record(func() { l.shipped[o.Customer] = append(l.shipped[o.Customer], o.ID) })
}

func (l *ledger) duplicate() { l.record(func() { l.duplicates++ }) }

func (l *ledger) deadLetter(id string, why core.DeadLetter) {
	l.record(func() { l.dead = append(l.dead, fmt.Sprintf("%q after %d attempts", id, why.Attempts)) })
}

// await returns when there are that many outcomes.
func (l *ledger) await(ctx context.Context, outcomes int) error {
	for {
		l.mu.Lock()
		reached := l.outcomes >= outcomes
		l.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-l.progress:
		case <-time.After(time.Minute):
			return errors.New("nothing has happened for a minute")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// expect works out, with no broker, what should become of the orders.
func expect(orders []Order) *ledger {
	want, known := newLedger(), map[string]bool{}
	for _, o := range orders {
		o.TotalCents = price(o.Items)
		repeated := known[o.ID]
		known[o.ID] = true
		switch {
		case o.Fault == poison:
			// Dedup only drops a copy of what has succeeded.
			want.deadLetter(o.ID, core.DeadLetter{Attempts: billingAttempts})
		case repeated:
			want.duplicate()
		case o.Fault == paymentFailsOnce:
			want.bill(o, 2)
		default:
			want.bill(o, 1)
		}
		if repeated {
			want.duplicate()
		} else {
			want.ship(o)
		}
	}
	return want
}

// String is the same for the same events, however the customers interleaved.
func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var out strings.Builder
	perCustomer := func(title string, ids map[string][]string, suffix string) {
		fmt.Fprintf(&out, "%s: %d%s\n", title, len(slices.Concat(slices.Collect(maps.Values(ids))...)), suffix)
		for _, customer := range slices.Sorted(maps.Keys(ids)) {
			fmt.Fprintf(&out, "  %q: %q\n", customer, ids[customer])
		}
	}
	list := func(title string, events []string) {
		fmt.Fprintf(&out, "%s: %d\n", title, len(events))
		for _, event := range slices.Sorted(slices.Values(events)) {
			fmt.Fprintf(&out, "  %s\n", event)
		}
	}
	perCustomer("billed", l.billed, fmt.Sprintf(", for %d.%02d", l.cents/100, l.cents%100))
	perCustomer("shipped", l.shipped, "")
	list("retried", l.retried)
	list("dead-lettered by billing", l.dead)
	fmt.Fprintf(&out, "duplicates dropped, over both groups: %d\n", l.duplicates)
	return out.String()
}
