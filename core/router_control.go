package core

import (
	"errors"
	"fmt"
)

var errNotStarted = errors.New("ferry: the router has not started")

// Pause stops starting handlers for a source. Those that are running finish.
func (r *Router) Pause(from Source) error { return r.setPaused(from, true) }

// Resume undoes Pause.
func (r *Router) Resume(from Source) error { return r.setPaused(from, false) }

func (r *Router) setPaused(from Source, paused bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	routes := r.routesFor(from)
	if routes == nil {
		return fmt.Errorf("%w: the router has no route for %s", ErrNotFound, NameOf(from))
	}
	for _, rt := range routes {
		if rt.paused = paused; rt.subscription != nil {
			rt.subscription.consumer.SetPaused(paused)
		}
	}
	return nil
}

func (r *Router) routesFor(from Source) (routes []*route) {
	name := NameOf(from)
	for _, rt := range r.routes {
		if NameOf(rt.from) == name {
			routes = append(routes, rt)
		}
	}
	return routes
}

// Health returns nil if the router has started and every route is connected.
func (r *Router) Health() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return ErrClosed
	}
	errs := []error{r.misuse}
	for _, rt := range r.routes {
		if rt.subscription == nil {
			return errNotStarted
		}
		errs = append(errs, rt.subscription.Health())
	}
	return errors.Join(errs...)
}

// Stats returns the counts of the routes for a source.
func (r *Router) Stats(from Source) (sum SubscriptionStats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, rt := range r.routesFor(from) {
		if rt.subscription != nil {
			s := rt.subscription.Stats()
			sum.Acked += s.Acked
			sum.Retried += s.Retried
			sum.DeadLettered += s.DeadLettered
			sum.Filtered += s.Filtered
			sum.Expired += s.Expired
			sum.Dropped += s.Dropped
			sum.Held += s.Held
		}
	}
	return sum
}
