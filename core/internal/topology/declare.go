package topology

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
)

// ErrFilterConflict means that a group has another filter.
var ErrFilterConflict = fmt.Errorf("%w: the group has another filter", driver.ErrInvalid)

// Wish is what a subscriber asks of its group.
type Wish struct {
	// Filter is stored if the group has none. Nil asks for nothing.
	Filter *Filter
	// Replace stores Filter even so. Yield accepts whatever is stored.
	Replace, Yield bool
	// Start, if not nil, is where a new group begins.
	Start *driver.Position
}

// Declare makes src exist, with its topic if it is a group, and returns the
// spec on which all processes agree.
func (t *Topology) Declare(ctx context.Context, src driver.Source, wish Wish) (driver.Spec, error) {
	if src.Kind == driver.Reply {
		return driver.Spec{Shared: true}, nil
	}
	destination := driver.Source{Destination: src.Destination}
	spec, err := t.declareDestination(ctx, destination)
	if err != nil || src.Group == "" {
		return spec, err
	}
	if err := t.Refresh(ctx); err != nil {
		return spec, err
	}
	spec.Start = ""
	if spec, err = t.declareRecorded(ctx, src, spec, wish); err != nil || wish.Filter == nil {
		return spec, err
	}
	return t.settleFilter(ctx, src, spec, wish)
}

func (t *Topology) declareDestination(ctx context.Context, src driver.Source) (driver.Spec, error) {
	if src.Attached {
		return t.driver.Declare(ctx, src, t.wanted(src))
	}
	if err := t.Refresh(ctx); err != nil {
		return driver.Spec{}, err
	}
	return t.declareRecorded(ctx, src, t.wanted(src), Wish{})
}

func (t *Topology) declareRecorded(ctx context.Context, src driver.Source, want driver.Spec, wish Wish) (driver.Spec, error) {
	r, known := t.Lookup(src)
	if !known {
		mine, err := t.create(ctx, src, want, wish)
		if err != nil {
			return want, err
		}
		if r, known = t.Lookup(src); !known {
			return want, fmt.Errorf("ferry: %s was deleted while it was being declared", mine.Name)
		}
		if r.Shards == mine.Shards && r.Start == mine.Start && sameFilter(r.Filter, mine.Filter) {
			return t.SpecOf(src, r), nil
		}
	}
	spec := t.SpecOf(src, r)
	_, err := t.driver.Declare(ctx, src, spec)
	return spec, err
}

// create offers this process's record. Another's may have come first.
func (t *Topology) create(ctx context.Context, src driver.Source, want driver.Spec, wish Wish) (Record, error) {
	if wish.Filter != nil {
		want.Subjects = wish.Filter.Subjects
	}
	got, err := t.driver.Declare(ctx, src, want)
	if err != nil {
		return Record{}, err
	}
	r := Record{Name: names.Format(src), Shards: want.Shards, Start: got.Start, Created: time.Now().UnixMilli(), Filter: wish.Filter}
	if want.Shared && want.Shards > 0 && src.Group == "" {
		r.Shards = got.Shards
	}
	if !want.Shared && got.Shards < want.Shards {
		return r, driver.Refused(fmt.Errorf("%s has %d shards on the broker and needs %d", r.Name, got.Shards, want.Shards))
	}
	if wish.Start != nil {
		if r.Start, err = t.startAt(ctx, src, got, *wish.Start); err != nil {
			return r, err
		}
	}
	return r, t.catalog.write(ctx, opCreate, r)
}

// startAt moves a new group, and returns the start to fall back on if the broker
// forgets its offsets.
func (t *Topology) startAt(ctx context.Context, src driver.Source, spec driver.Spec, at driver.Position) (string, error) {
	err := t.driver.Seek(ctx, src, spec, at)
	if errors.Is(err, driver.ErrInUse) {
		// It has members, so it is not new after all.
		return spec.Start, nil
	}
	if err != nil || spec.Start == "" {
		return spec.Start, err
	}
	stats, err := t.driver.Inspect(ctx, src, spec)
	return stats.Cursor, err
}

func (t *Topology) settleFilter(ctx context.Context, src driver.Source, spec driver.Spec, wish Wish) (driver.Spec, error) {
	before, _ := t.Lookup(src)
	r := before
	if r.Filter == nil || wish.Replace && !sameFilter(r.Filter, wish.Filter) {
		change := opFirstFilter
		if wish.Replace {
			change = opReplaceFilter
		}
		if err := t.catalog.write(ctx, change, Record{Name: names.Format(src), Filter: wish.Filter}); err != nil {
			return spec, err
		}
		if r, _ = t.Lookup(src); r.Filter == nil {
			return spec, fmt.Errorf("ferry: %s was deleted while it was being declared", names.Format(src))
		}
		spec = t.SpecOf(src, r)
		changed := spec
		// The bindings of an attached group may be someone else's.
		if !src.Attached {
			changed.StaleSubjects = subjectsOf(before.Filter)
		}
		if _, err := t.driver.Declare(ctx, src, changed); err != nil {
			return spec, err
		}
	}
	if !wish.Yield && !sameFilter(r.Filter, wish.Filter) {
		return spec, fmt.Errorf("%w: %s has subjects %q and selector %q; subscribe with the same, or add ReplaceFilter",
			ErrFilterConflict, r.Name, r.Filter.Subjects, r.Filter.Where)
	}
	return spec, nil
}

func sameFilter(a, b *Filter) bool { return a == b || a != nil && b != nil && a.Equal(*b) }

func subjectsOf(f *Filter) []string {
	if f == nil || len(f.Subjects) == 0 {
		return []string{"#"}
	}
	return f.Subjects
}
