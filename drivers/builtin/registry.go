package builtin

import (
	"context"
	"sync"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// closeGrace is how long closing waits for the disk after its context has ended.
const closeGrace = 2 * time.Second

// Registry lets the buses of a process share brokers by name. A broker is closed
// with its last driver; one in memory keeps its data for the next. The zero
// value is ready to use.
type Registry struct {
	mu     sync.Mutex
	shares map[string]*share
}

type share struct {
	// users counts drivers, and those on their way in or out. The registry's lock guards it.
	users int

	// mu is held while the broker opens or closes.
	mu      sync.Mutex
	broker  *Broker
	drivers int
}

// Driver returns a driver of the named broker, and calls open if there is none.
func (r *Registry) Driver(name string, cfg *driver.Config, open func() (*Broker, error)) (driver.Driver, error) {
	s := r.enter(name)
	b, err := s.acquire(cfg, open)
	if err != nil {
		r.exit(name, s)
		return nil, err
	}
	release := func() error {
		defer r.exit(name, s)
		return s.release()
	}
	return b.connect(cfg, func(ctx context.Context) error {
		if b.disk == nil {
			return release()
		}
		return outwait(ctx, release)
	}), nil
}

func (r *Registry) enter(name string) *share {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares == nil {
		r.shares = map[string]*share{}
	}
	if r.shares[name] == nil {
		r.shares[name] = &share{}
	}
	r.shares[name].users++
	return r.shares[name]
}

func (r *Registry) exit(name string, s *share) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.users--; s.users == 0 && s.broker == nil {
		delete(r.shares, name)
	}
}

func (s *share) acquire(cfg *driver.Config, open func() (*Broker, error)) (*Broker, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broker == nil {
		b, err := open()
		if err != nil {
			return nil, err
		}
		s.broker = b
	}
	if err := s.broker.err(); err != nil && s.drivers > 0 {
		return nil, err
	}
	if err := s.broker.options.agreeWith(cfg); err != nil {
		return nil, err
	}
	if s.drivers++; s.drivers == 1 {
		s.broker.setAsleep(false)
	}
	return s.broker, nil
}

func (s *share) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drivers--; s.drivers > 0 {
		return nil
	}
	b := s.broker
	if b.disk != nil {
		s.broker = nil
	}
	return b.Close()
}

// outwait runs work that cannot be cancelled, and gives up on it if it hangs.
func outwait(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(closeGrace):
		return ctx.Err()
	}
}
