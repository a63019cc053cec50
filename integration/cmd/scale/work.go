package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry/ferry/core"
)

func fill(ctx context.Context, bus *core.Bus, s step, r *result) error {
	if err := bus.Declare(ctx, s.sources()...); err != nil {
		return err
	}
	r.Count = s.Messages + s.Held
	held := load{Messages: s.Held, Body: s.Body, Delay: 24 * time.Hour}
	return errors.Join(held.publish(ctx, bus), s.publish(ctx, bus))
}

// reopen ends at the first delivery, which it leaves unacked.
func reopen(ctx context.Context, bus *core.Bus, s step, _ *result) error {
	if err := expectBacklog(ctx, bus, s.Messages+s.Held, jobs); err != nil {
		return err
	}
	subscription, err := bus.Subscribe(ctx, jobs)
	if err != nil {
		return err
	}
	_, err = subscription.Receive(ctx)
	return errors.Join(err, subscription.Close(ctx))
}

func drain(ctx context.Context, bus *core.Bus, s step, r *result) (err error) {
	if r.Count, err = s.consume(ctx, bus, func() error { return nil }); err != nil {
		return err
	}
	return expectBacklog(ctx, bus, s.Held, s.sources()...)
}

// flow publishes while it consumes, and samples memory before it has seen any
// key and after it has seen all, with its subscriptions open.
func flow(ctx context.Context, bus *core.Bus, s step, r *result) (err error) {
	if r.Count, err = s.consume(ctx, bus, func() error {
		if err := errors.Join(r.sample(), s.publish(ctx, bus)); err != nil {
			return err
		}
		return errors.Join(awaitEmpty(ctx, bus, s.sources()...), r.sample())
	}); err != nil {
		return err
	}
	return expectBacklog(ctx, bus, 0, s.sources()...)
}

func expectBacklog(ctx context.Context, bus *core.Bus, want int, sources ...core.Source) error {
	for _, source := range sources {
		info, err := bus.Inspect(ctx, source)
		if err != nil {
			return err
		}
		if int(info.Backlog) != want {
			return fmt.Errorf("%s has a backlog of %v, not %d", info.Name, info.Backlog, want)
		}
	}
	return nil
}

func awaitEmpty(ctx context.Context, bus *core.Bus, sources ...core.Source) error {
	for len(sources) > 0 {
		switch info, err := bus.Inspect(ctx, sources[0]); {
		case err != nil:
			return err
		case info.Backlog == 0:
			sources = sources[1:]
		default:
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}
