package topology

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
)

// MaxDelay is the longest wait for which a message may be scheduled.
const MaxDelay = 366 * 24 * time.Hour

// Lanes returns the queues that may hold messages for src alone, besides src.
func Lanes(src driver.Source) []driver.Source {
	switch role, _ := names.RoleOf(src.Destination); {
	case role != "" || !src.Durable():
		return nil
	case src.Kind == driver.Queue:
		return []driver.Source{names.High.Of(src), names.Retry.Of(src)}
	}
	return []driver.Source{names.Retry.Of(src)}
}

// needs returns what a consumer of src cannot do without: a place for its
// retries and one for its dead letters.
func (t *Topology) needs(src driver.Source) []driver.Source {
	if Lanes(src) == nil {
		return nil
	}
	retries := names.Retry.Of(src)
	if t.traits.MaxDelay >= MaxDelay {
		return []driver.Source{retries, names.Dead.Of(src)}
	}
	return []driver.Source{retries, names.Delay.Of(retries), names.Dead.Of(src)}
}

func (t *Topology) parts(src driver.Source, priorities bool) []driver.Source {
	parts := []driver.Source{src}
	if src.Group != "" {
		parts = append(parts, driver.Source{Destination: src.Destination})
	}
	if priorities {
		parts = append(parts, names.High.Of(src))
	}
	return append(parts, t.needs(src)...)
}

// Plan lists the broker's objects that [Topology.Prepare] verifies.
func (t *Topology) Plan(src driver.Source, priorities bool) []driver.Object {
	var objects []driver.Object
	for _, part := range append(t.parts(src, priorities), driver.Source{}) {
		objects = append(objects, t.Objects(part)...)
	}
	return Distinct(objects)
}

// Objects lists the broker's objects for src alone.
func (t *Topology) Objects(src driver.Source) []driver.Object {
	spec := t.wanted(src)
	if r, ok := t.Lookup(src); ok {
		spec = t.SpecOf(src, r)
	}
	return t.driver.Objects(src, spec)
}

// Distinct drops the objects that are listed twice.
func Distinct(objects []driver.Object) []driver.Object {
	seen := map[driver.Object]bool{}
	return slices.DeleteFunc(objects, func(o driver.Object) bool {
		repeated := seen[o]
		seen[o] = true
		return repeated
	})
}

// Prepare declares src for a consumer. Where nothing may be created later, it
// checks now for all that the consumer could come to need.
func (t *Topology) Prepare(ctx context.Context, src driver.Source, priorities bool, wish Wish) (driver.Spec, error) {
	var later []driver.Source
	if priorities {
		later = append(later, names.High.Of(src))
	}
	if t.verify && src.Kind != driver.Reply {
		if err := t.findMissing(ctx, t.parts(src, priorities)); err != nil {
			return driver.Spec{}, err
		}
		later = append(later, t.needs(src)...)
	}
	spec, err := t.Declare(ctx, src, wish)
	for _, part := range later {
		if err == nil {
			_, err = t.Declare(ctx, part, Wish{})
		}
	}
	if err == nil && src.Attached && src.Group == "" {
		// The consumer's lanes are in the catalog even though src is not.
		err = t.Refresh(ctx)
	}
	return spec, err
}

func (t *Topology) findMissing(ctx context.Context, parts []driver.Source) error {
	errs := []error{t.Refresh(ctx)}
	for _, part := range parts {
		spec := t.wanted(part)
		if r, ok := t.Lookup(part); ok {
			spec = t.SpecOf(part, r)
		} else if topic, ok := t.Lookup(driver.Source{Destination: part.Destination}); ok {
			spec.Shards = topic.Shards
		}
		_, err := t.driver.Declare(ctx, part, spec)
		errs = append(errs, err)
	}
	return JoinMissing(errs)
}

// JoinMissing joins errors, and merges their lists of missing objects into one.
func JoinMissing(errs []error) error {
	var objects []driver.Object
	var others []error
	for _, err := range errs {
		if missing, ok := errors.AsType[*driver.MissingError](err); ok {
			objects = append(objects, missing.Objects...)
		} else {
			others = append(others, err)
		}
	}
	if objects != nil {
		others = slices.Insert(others, 0, error(&driver.MissingError{Objects: Distinct(objects)}))
	}
	return errors.Join(others...)
}
