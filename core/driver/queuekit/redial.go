package queuekit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ferry/ferry/core/driver"
)

// Conn is a connection that a [Redialer] keeps.
type Conn interface {
	// Broken reports, without blocking, whether it is of no more use.
	Broken() bool
	// Close is called once. It leaves no goroutine or socket, and does not
	// wait for the broker if the connection is broken or ctx has ended.
	Close(ctx context.Context) error
}

// Redialer keeps one connection to any of several hosts. It dials only when
// asked for a connection while it has none that works.
type Redialer[C Conn] struct {
	hosts   []string
	dial    func(ctx context.Context, host string) (C, error)
	current atomic.Pointer[C]
	turn    chan struct{} // held while dialling; guards next
	next    int
}

// NewRedialer does not dial yet. The context of dial bounds only that call,
// handshake included, and lasts at most [driver.DialTimeout].
func NewRedialer[C Conn](hosts []string, dial func(ctx context.Context, host string) (C, error)) *Redialer[C] {
	return &Redialer[C]{hosts: hosts, dial: dial, turn: make(chan struct{}, 1)}
}

// Current returns the connection if there is one that works.
func (r *Redialer[C]) Current() (conn C, ok bool) {
	if c := r.current.Load(); c != nil && !(*c).Broken() {
		return *c, true
	}
	return conn, false
}

// Get returns a working connection. To make one it tries each host once,
// starting with the last that worked, and stops at [driver.ErrRefused].
func (r *Redialer[C]) Get(ctx context.Context) (C, error) {
	var none C
	if conn, ok := r.Current(); ok {
		return conn, nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if conn, ok := r.Current(); ok {
		return conn, nil
	}
	_ = r.Close(ctx) // It is broken already.

	var errs []error
	for range r.hosts {
		if err := ctx.Err(); err != nil {
			return none, errors.Join(append(errs, err)...)
		}
		host := r.hosts[r.next]
		attempt, cancel := context.WithTimeout(ctx, driver.DialTimeout)
		conn, err := r.dial(attempt, host)
		cancel()
		if err == nil {
			r.current.Store(&conn)
			return conn, nil
		}
		// Moving on even if ctx has ended gets impatient callers past a host that hangs.
		r.next = (r.next + 1) % len(r.hosts)
		errs = append(errs, fmt.Errorf("connect to %s: %w", host, err))
		if errors.Is(err, driver.ErrRefused) {
			break
		}
	}
	return none, errors.Join(errs...)
}

// Close closes the connection, if there is one. No Get may be running.
func (r *Redialer[C]) Close(ctx context.Context) error {
	if c := r.current.Swap(nil); c != nil {
		return (*c).Close(ctx)
	}
	return nil
}
