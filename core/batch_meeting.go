package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/core/internal/consume"
)

// A meeting lets middleware, which wraps one message, wrap a batch. Each message
// goes through it on a goroutine of its own, and those that come out at the
// inner end are handled together.
type meeting struct {
	mu sync.Mutex
	// expected counts the messages that are still inside the middleware.
	expected int
	arrivals []arrival
	over     bool
	changed  chan struct{}
}

type seatKey struct{}

type seat struct {
	meeting *meeting
	index   int
}

type arrival struct {
	index   int
	ctx     context.Context
	message *Message
	outcome chan error
}

// stragglerWait bounds the wait for a message that middleware holds back. It
// may be waiting for one that has arrived, as under a limit on concurrency.
const stragglerWait = 100 * time.Millisecond

var errNoSeat = errors.New("ferry: middleware on a batch route must call the handler with the context it was given, before it returns")

// joinBatch is the handler that the middleware of a batch route wraps.
func joinBatch(ctx context.Context, m *Message) error {
	s, ok := ctx.Value(seatKey{}).(seat)
	a := arrival{s.index, ctx, m, make(chan error, 1)}
	if !ok || !s.meeting.arrive(a) {
		return errNoSeat
	}
	return <-a.outcome
}

func (m *meeting) arrive(a arrival) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.over {
		m.arrivals = append(m.arrivals, a)
		m.signal()
	}
	return !m.over
}

func (m *meeting) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expected--
	m.signal()
}

func (m *meeting) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// host calls h for those who arrive, until every message has left.
func (m *meeting) host(ctx context.Context, h BatchHandler) {
	var late <-chan time.Time
	for {
		impatient := false
		select {
		case <-m.changed:
		case <-late:
			impatient = true
		}
		m.mu.Lock()
		var party []arrival
		if impatient || len(m.arrivals) >= m.expected {
			party, m.arrivals, late = m.arrivals, nil, nil
		} else if len(m.arrivals) > 0 && late == nil {
			late = time.After(stragglerWait)
		}
		m.over = m.expected == 0
		over := m.over
		m.mu.Unlock()
		if party != nil {
			var serving sync.WaitGroup
			// On a goroutine of its own, a handler that ends it strands nobody.
			serving.Go(func() { serve(ctx, h, party) })
			serving.Wait()
		}
		if over {
			return
		}
	}
}

func serve(ctx context.Context, h BatchHandler, party []arrival) {
	slices.SortFunc(party, func(a, b arrival) int { return cmp.Compare(a.index, b.index) })
	msgs, errs := make([]*Message, len(party)), make([]error, len(party))
	var soonest time.Time
	for i, a := range party {
		msgs[i], errs[i] = a.message, consume.ErrHandlerExited
		if deadline, ok := a.ctx.Deadline(); ok && (soonest.IsZero() || deadline.Before(soonest)) {
			soonest = deadline
		}
	}
	if !soonest.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, soonest)
		defer cancel()
	}
	defer func() {
		for i, a := range party {
			a.outcome <- errs[i]
		}
	}()
	h.handle(ctx, msgs, errs)
}
