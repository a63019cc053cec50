package consume

import (
	"context"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/retry"
	"github.com/ferry/ferry/core/internal/topology"
)

// Start declares the source and returns once the broker knows of the member.
func Start(ctx context.Context, env *Env, cfg Config) (*Consumer, error) {
	ctx, cancel := retry.Bound(ctx, retry.Patience)
	defer cancel()
	c := newConsumer(env, cfg)
	if err := c.start(ctx); err != nil {
		_ = c.Close(ctx) // The first error says more.
		return nil, err
	}
	return c, nil
}

func (c *Consumer) start(ctx context.Context) error {
	src := c.cfg.Source
	main := &lane{consumer: c, source: src}
	if err := main.setFilter(c.cfg.Wish.Filter); err != nil {
		return err
	}
	err := retry.Do(ctx, func() error {
		spec, err := c.env.Topology.Prepare(ctx, src, c.cfg.Priorities, c.cfg.Wish)
		main.spec = &spec
		return err
	})
	if err != nil {
		return err
	}
	if src.Group != "" {
		c.watch(src, main.adoptFilter)
	}

	for _, side := range topology.Lanes(src) {
		role, _ := names.RoleOf(side.Destination)
		l := &lane{consumer: c, source: side, urgent: role == names.High}
		// Joining the urgent lane first keeps the backlog from getting ahead.
		if _, exists := c.env.Topology.Lookup(side); exists && l.urgent {
			if err := l.join(ctx); err != nil {
				return err
			}
		} else {
			c.whenDeclared(side, l.run)
		}
		c.relayFor(side.Destination)
	}
	if src.Kind != driver.Reply && !c.cfg.plumbing {
		c.relayFor(src.Destination)
	}
	return main.join(ctx)
}

func (c *Consumer) watch(src driver.Source, notify func(topology.Record)) {
	stop := c.env.Topology.Watch(src, notify)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unwatch = append(c.unwatch, stop)
}

// whenDeclared runs a part of the consumer once anyone has declared src. That
// is how what is not used is not created.
func (c *Consumer) whenDeclared(src driver.Source, part func()) {
	var once sync.Once
	c.watch(src, func(topology.Record) {
		once.Do(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.spawn(part)
		})
	})
}
