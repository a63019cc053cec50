// Package rocketmq is the driver for Apache RocketMQ 5. Import it to register
// the scheme rocketmq:
//
//	import _ "github.com/ferry/ferry/drivers/rocketmq"
//
//	bus, err := core.Open(ctx, "rocketmq://accessKey:secretKey@ns1:9876,ns2:9876")
//
// See docs/rocketmq.md for the options and for what it creates on the brokers.
package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core/driver"
)

func init() {
	driver.Register("rocketmq", driver.Scheme{Options: []string{"cluster", "session_timeout"}, Port: 9876, Open: open})
}

// maxDelay stays well within the broker's limit of 3 days, and within the 2 days
// for which its sample configuration keeps a waiting message.
const maxDelay = 24 * time.Hour

type rocketMQ struct {
	cfg     *driver.Config
	lease   time.Duration
	names   names
	cluster *cluster
	catalog *catalog

	mu     sync.Mutex
	topics map[string]*topic
	// vanished are the topics that a broker lacks, whatever their routes say.
	vanished map[string]bool
	// failed are the last members of each group that ended without unlocking.
	failed map[string][]string
}

func open(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	d := &rocketMQ{
		cfg: cfg, lease: cfg.Duration("session_timeout", 10*time.Second, time.Second), names: newNames(cfg.Namespace),
		topics: map[string]*topic{}, vanished: map[string]bool{}, failed: map[string][]string{},
	}
	if err := errors.Join(cfg.Err(), d.checkConfig()); err != nil {
		return nil, err
	}
	d.cluster = newCluster(cfg)
	d.catalog = newCatalog(d.cluster, d.names.catalog, cfg)
	if err := d.Ping(ctx); err != nil {
		d.cluster.pool.Close()
		return nil, err
	}
	return d, nil
}

func (d *rocketMQ) checkConfig() error {
	var fault string
	switch cfg := d.cfg; {
	case d.lease > maxLease:
		fault = fmt.Sprintf("option session_timeout must be at most %v, since the broker's locks expire", maxLease)
	case (cfg.User == "") != (cfg.Password == ""):
		fault = "give both keys, as in rocketmq://accessKey:secretKey@host"
	case cfg.Path != "" && cfg.Path != "/":
		fault = "rocketmq:// takes no path; use the option namespace or cluster"
	case cfg.Token != nil:
		fault = "rocketmq:// takes no token; give keys, as in rocketmq://accessKey:secretKey@host"
	default:
		return nil
	}
	return fmt.Errorf("%w URL: %s", driver.ErrInvalid, fault)
}

func (*rocketMQ) Traits() driver.Traits {
	return driver.Traits{Replay: true, Delete: true, MaxDelay: maxDelay}
}

// Ping succeeds if a name server and any one broker answer.
func (d *rocketMQ) Ping(ctx context.Context) error {
	masters, err := d.cluster.refresh(ctx)
	if err != nil {
		return err
	}
	ctx, answered := context.WithCancel(ctx)
	defer answered()
	errs := make([]error, len(masters))
	var pings sync.WaitGroup
	for i, broker := range masters {
		pings.Go(func() {
			if errs[i] = d.cluster.ping(ctx, broker); errs[i] == nil {
				answered()
			}
		})
	}
	pings.Wait()
	for _, err := range errs {
		if err == nil {
			return nil
		}
	}
	return errors.Join(errs...)
}

func (d *rocketMQ) Close(context.Context) error {
	d.cluster.pool.Close()
	return nil
}

// each runs do for all items, several at a time, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	if len(items) == 1 {
		return do(ctx, items[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// turn is a mutex for work on the network, which a waiter can give up on.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }
