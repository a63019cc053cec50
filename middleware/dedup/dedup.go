// Package dedup drops messages that were handled before (rule 22).
//
// A message is claimed in a [Store] while its handler runs, marked done when that
// succeeds, and released when it fails. A process that dies between its handler
// and the mark repeats the message; an effect on a SQL database that must happen
// exactly once belongs in an inbox.
package dedup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/internal/lazy"
)

var errInFlight = errors.New("a copy is being handled")

// New returns middleware that handles each ID once for each source. A message
// with no ID is always handled. One whose copy is being handled, or that cannot
// be claimed because the store fails, is postponed and spends no attempt.
func New(store Store, opts ...Option) core.Middleware {
	d := &deduplicator{settings: newSettings(opts), store: store}
	d.renewer = newRenewer(store, d.lease, d.logger)
	return func(next core.Handler) core.Handler {
		next = core.Recover(next)
		scopes := new(scopes)
		return func(ctx context.Context, m *core.Message) error {
			key := Key{Scope: d.scope, ID: d.key(m)}
			if key.ID == "" {
				return next(ctx, m)
			}
			if key.Scope == "" {
				key.Scope = scopes.of(core.SourceFrom(ctx))
			}
			return d.handle(ctx, Claim{Key: key, Token: rand.Int64()}, next, m)
		}
	}
}

type deduplicator struct {
	settings
	store   Store
	renewer *renewer
}

func (d *deduplicator) handle(ctx context.Context, c Claim, next core.Handler, m *core.Message) error {
	asked := d.renewer.now()
	switch state, err := d.store.Claim(ctx, c, d.lease); {
	case err != nil:
		d.warn(ctx, "dedup: cannot claim a message, so it is postponed", c, err)
		return d.postpone(err)
	case state == Done:
		if d.onDuplicate != nil {
			d.onDuplicate(m)
		}
		return nil
	case state != Claimed:
		return d.postpone(errInFlight)
	}

	l := &lease{ctx: lazy.Context{Parent: ctx}, claim: c, confirmed: asked}
	d.renewer.add(l)
	defer d.renewer.remove(l)
	err := next(&l.ctx, m)
	l.ctx.End()
	if err == nil {
		d.complete(ctx, c)
		return nil
	}
	d.release(ctx, c)
	if errors.Is(context.Cause(&l.ctx), ErrLeaseLost) && core.Retryable(err) {
		return d.postpone(fmt.Errorf("%w: %w", ErrLeaseLost, err))
	}
	return err
}

func (d *deduplicator) postpone(cause error) error {
	return fmt.Errorf("dedup: %w: %w", cause, core.Postpone(d.recheck))
}

// complete keeps trying for the length of a lease. The message is acked even if
// that fails, since redelivering it would cause the very repeat to be prevented.
func (d *deduplicator) complete(ctx context.Context, c Claim) {
	err := d.store.Complete(ctx, c, d.retention)
	if err != nil && !errors.Is(err, ErrLeaseLost) {
		err = d.completeAgain(ctx, c)
	}
	if err != nil {
		d.warn(ctx, "dedup: a handled message is not marked done, so a copy may be handled too", c, err)
	}
}

func (d *deduplicator) completeAgain(ctx context.Context, c Claim) error {
	giveUp := time.Now().Add(d.lease)
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		detached, cancel := d.detach(ctx)
		err := d.store.Complete(detached, c, d.retention)
		cancel()
		if err == nil || errors.Is(err, ErrLeaseLost) || time.Until(giveUp) < wait {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return err
		}
	}
}

func (d *deduplicator) release(ctx context.Context, c Claim) {
	detached, cancel := d.detach(ctx)
	defer cancel()
	if err := d.store.Release(detached, c); err != nil {
		d.warn(ctx, "dedup: cannot release a failed message, so its retry waits for the lease", c, err)
	}
}

// detach lets a claim be settled after a timeout or a shutdown has ended ctx.
func (d *deduplicator) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
}

func (d *deduplicator) warn(ctx context.Context, text string, c Claim, err error) {
	d.logger.WarnContext(ctx, text, "scope", c.Key.Scope, "error", err)
}
