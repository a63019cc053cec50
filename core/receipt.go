package core

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// Receipt is the outcome of [Bus.PublishAsync], once there is one.
type Receipt struct {
	done chan struct{}
	then func(error)

	mu sync.Mutex
	// open counts the call itself, and each publication that middleware made of it.
	open int
	ids  []string
	err  error
}

// Done is closed when the outcome is known.
func (r *Receipt) Done() <-chan struct{} { return r.done }

// Wait returns what Publish would have, or the error of ctx if that ends first.
func (r *Receipt) Wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	default:
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// IDs returns the IDs of the messages, in order.
func (r *Receipt) IDs() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ids)
}

// note adds the records' IDs, and returns their size.
func (r *Receipt) note(records []*driver.Record) (size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids = slices.Grow(r.ids, len(records))
	for _, record := range records {
		r.ids, size = append(r.ids, record.ID), size+record.Size()
	}
	return size
}

// hold keeps the receipt open until release, unless it is already done.
func (r *Receipt) hold() (ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open > 0 {
		r.open++
	}
	return r.open > 0
}

func (r *Receipt) release(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	} else if err != nil {
		r.err = errors.Join(r.err, err)
	}
	if r.open--; r.open == 0 {
		close(r.done)
		if r.then != nil {
			r.then(r.err)
		}
	}
}

// serial runs functions in order, on a goroutine that lives while there are any.
type serial struct {
	mu      sync.Mutex
	queue   []func()
	running bool
}

func (s *serial) add(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue = append(s.queue, f); !s.running {
		s.running = true
		go s.run()
	}
}

func (s *serial) run() {
	for {
		s.mu.Lock()
		queue := s.queue
		s.queue, s.running = nil, len(queue) > 0
		s.mu.Unlock()
		if len(queue) == 0 {
			return
		}
		for _, f := range queue {
			f()
		}
	}
}

// wait returns when the functions that were added before it have run.
func (s *serial) wait(ctx context.Context) error {
	reached := make(chan struct{})
	s.add(func() { close(reached) })
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
