package queuekit

import (
	"sync"
	"time"
)

// ackDelay is the longest that an ack waits for company.
const ackDelay = 10 * time.Millisecond

// AckBatch is how many acks to gather for a window. A consumer whose credit is
// window + AckBatch(window) is never short of credit because acks are waiting.
func AckBatch(window int) int { return max(1, window/4) }

// Acks gathers one consumer's acks, and sends them from a goroutine of its own
// once there is a batch of them or the first has waited a few milliseconds.
type Acks struct {
	batch int
	send  func(receipts []uint64)
	wake  chan struct{}
	stop  chan struct{}
	done  chan struct{}

	mu    sync.Mutex
	noted []uint64
}

// NewAcks starts the goroutine. send gets receipts in the order of [Acks.Ack],
// one call at a time. It may change the slice but not keep it, and reports a
// failure by losing the claim.
func NewAcks(batch int, send func(receipts []uint64)) *Acks {
	a := &Acks{batch: batch, send: send, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	go a.run()
	return a
}

// Ack notes a receipt. It never blocks.
func (a *Acks) Ack(receipt uint64) {
	a.mu.Lock()
	a.noted = append(a.noted, receipt)
	n := len(a.noted)
	a.mu.Unlock()
	if n == 1 || n == a.batch {
		select {
		case a.wake <- struct{}{}:
		default:
		}
	}
}

// Close sends what is left, and returns once send has. It is called once.
func (a *Acks) Close() {
	close(a.stop)
	<-a.done
}

func (a *Acks) run() {
	defer close(a.done)
	timer := time.NewTimer(ackDelay)
	timer.Stop()
	defer timer.Stop()
	var spare []uint64
	for stopped := false; !stopped; {
		least := 1
		select {
		case <-a.wake:
			least = a.batch
		case <-timer.C:
		case <-a.stop:
			stopped = true
		}
		a.mu.Lock()
		receipts := a.noted
		if len(receipts) >= least {
			a.noted = spare[:0]
		}
		a.mu.Unlock()

		if len(receipts) >= least {
			timer.Stop()
			a.send(receipts)
			spare = receipts
		} else if len(receipts) > 0 {
			timer.Reset(ackDelay)
		}
	}
}
