package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ferry/ferry/core"
)

var errLeaseOver = errors.New("a receipt is unknown, or its lease is over")

// leases are the messages that HTTP clients hold.
type leases struct {
	metrics *metrics
	// failures outlast a subscription, in which alone the engine counts those of
	// a keyed message. Otherwise one that is pulled rarely would never be dead-lettered.
	failures *lru.Cache[keyedMessage, int]

	lock *sync.Mutex
	held map[string]*lease
}

type keyedMessage struct {
	from    pulled
	key, id string
}

type lease struct {
	of       keyedMessage
	delivery *core.Delivery
	attempt  int
	expiry   *time.Timer
}

func newLeases(m *metrics) leases {
	failures, _ := lru.New[keyedMessage, int](10_000) // It fails on a size below 1.
	return leases{metrics: m, failures: failures, lock: new(sync.Mutex), held: map[string]*lease{}}
}

func (l *leases) lend(from pulled, d *core.Delivery, term time.Duration) delivery {
	receipt, lent := core.NewID(), &lease{of: keyedMessage{from, strings.Clone(d.Key), strings.Clone(d.ID)}, delivery: d}
	failures, _ := l.failures.Get(lent.of)
	lent.attempt = max(d.Attempt, failures+1)
	l.metrics.delivered.Inc()

	l.lock.Lock()
	defer l.lock.Unlock()
	l.held[receipt] = lent
	lent.expiry = time.AfterFunc(term, func() {
		l.settle(from.namespace, receipt, fmt.Errorf("not acked within its lease of %v", term))
	})
	return delivery{Receipt: receipt, Attempt: lent.attempt, message: formatMessage(d.Message)}
}

// settle acks a message if failure is nil, and reports whether its lease still ran.
func (l *leases) settle(namespace, receipt string, failure error) bool {
	l.lock.Lock()
	lent := l.held[receipt]
	if lent == nil || lent.of.from.namespace != namespace {
		l.lock.Unlock()
		return false
	}
	delete(l.held, receipt)
	lent.expiry.Stop()
	l.lock.Unlock()
	if lent.delivery.Context().Err() != nil {
		return false
	}

	l.failures.Remove(lent.of)
	switch {
	case failure == nil:
		lent.delivery.Ack()
		l.metrics.acked.Inc()
		return true
	case lent.of.key == "" || core.IsPermanent(failure):
	case lent.attempt >= (core.Backoff{}).WithDefaults().Attempts:
		failure = core.Permanent(failure)
	default:
		l.failures.Add(lent.of, lent.attempt)
	}
	lent.delivery.Fail(failure)
	return true
}

type ackRequest struct {
	Receipts shortList[string] `json:"receipts"`
}

type failRequest struct {
	ackRequest
	Reason     string   `json:"reason"`
	Permanent  bool     `json:"permanent"`
	RetryAfter duration `json:"retry_after"`
}

func (l *leases) ack(_ context.Context, c caller, req ackRequest) (any, error) {
	return l.settleAll(c, req.Receipts, nil)
}

func (l *leases) fail(_ context.Context, c caller, req failRequest) (any, error) {
	// It is logged for each message.
	failure := fmt.Errorf("%.1024s", cmp.Or(req.Reason, "failed by an HTTP client"))
	switch {
	case req.Permanent && req.RetryAfter > 0:
		return nil, fmt.Errorf("%w request: permanent does not go with retry_after", core.ErrInvalid)
	case req.Permanent:
		failure = core.Permanent(failure)
	case req.RetryAfter > 0:
		failure = core.RetryAfter(time.Duration(req.RetryAfter), failure)
	}
	return l.settleAll(c, req.Receipts, failure)
}

func (l *leases) settleAll(c caller, receipts []string, failure error) (any, error) {
	if len(receipts) == 0 {
		return nil, fmt.Errorf("%w request: there are no receipts", core.ErrInvalid)
	}
	var over []string
	for _, receipt := range receipts {
		if !l.settle(c.namespace, receipt, failure) {
			over = append(over, receipt)
		}
	}
	if over != nil {
		return over, errLeaseOver
	}
	return map[string]int{"settled": len(receipts)}, nil
}
