package core

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/topology"
)

// Purge discards all that waits for a queue or group, but not its dead letters.
// The source must have no consumers.
func (b *Bus) Purge(ctx context.Context, from Source) error {
	return b.administer(ctx, from, func(ctx context.Context, src driver.Source) error {
		if !src.Durable() {
			return invalid("only a queue or a group can be purged, not %s", NameOf(from))
		}
		parts, err := b.idleParts(ctx, src)
		for _, p := range parts {
			if err == nil {
				err = b.env.Driver.Purge(ctx, p.source, p.spec)
			}
		}
		return err
	})
}

// Delete removes a queue or group with its messages and dead letters, or a topic
// with its groups. None may have consumers. Of what is attached, it removes only
// Ferry's own additions. It needs [Capabilities.Delete].
func (b *Bus) Delete(ctx context.Context, r Resource) error {
	if !b.traits.Delete {
		return b.unsupported("way to delete")
	}
	return b.administer(ctx, r, func(ctx context.Context, src driver.Source) error {
		if _, isLive := r.(live); isLive {
			return invalid("a live source leaves nothing to delete")
		}
		var doomed []part
		for _, s := range append(b.dependents(src), src) {
			parts, err := b.idleParts(ctx, s)
			if err != nil {
				return err
			}
			// The source itself goes last, so that a second try finds the rest.
			slices.Reverse(parts)
			doomed = append(doomed, parts...)
		}
		for _, p := range doomed {
			if err := b.delete(ctx, p); err != nil {
				return err
			}
		}
		return nil
	})
}

// DeleteNamespace removes all that Ferry has made in the URL's namespace, the
// catalog included. The URL must name one, and no bus may be using it. It needs
// [Capabilities.Delete].
func DeleteNamespace(ctx context.Context, url string, opts ...Option) (err error) {
	b, err := Open(ctx, url, opts...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close(ctx)) }()
	switch {
	case b.namespace == "":
		return invalid("the URL has no namespace to delete")
	case !b.traits.Delete:
		return b.unsupported("way to delete")
	}
	t := b.env.Topology
	if err := t.Refresh(ctx); err != nil {
		return err
	}
	var groups, others []part
	for _, record := range t.Records() {
		src, err := names.Parse(record.Name)
		if err == nil && !src.Attached {
			_, err = b.idleParts(ctx, src)
		}
		switch p := (part{src, t.SpecOf(src, record)}); {
		case errors.Is(err, ErrInUse):
			return err
		case src.Kind == 0 || src.Attached:
		case src.Group != "":
			groups = append(groups, p)
		default:
			others = append(others, p)
		}
	}
	for _, p := range slices.Concat(groups, others, []part{{}}) {
		if err := b.env.Driver.Delete(ctx, p.source, p.spec); err != nil {
			return err
		}
	}
	return nil
}

// dependents returns the groups and dead letters that go with src, innermost first.
func (b *Bus) dependents(src driver.Source) (sources []driver.Source) {
	if role, _ := names.RoleOf(src.Destination); role != "" {
		return nil
	}
	if src.Durable() {
		return []driver.Source{names.Dead.Of(src)}
	}
	for _, record := range b.env.Topology.Records() {
		if g, err := names.Parse(record.Name); err == nil && g.Destination == src.Destination && g.Group != "" {
			sources = append(sources, names.Dead.Of(g), g)
		}
	}
	return sources
}

func (b *Bus) delete(ctx context.Context, p part) error {
	if !p.source.Attached {
		if err := b.env.Driver.Delete(ctx, p.source, p.spec); err != nil {
			return err
		}
	}
	b.env.Outbound.Forget(p.source.Destination)
	if _, recorded := b.env.Topology.Lookup(p.source); !recorded {
		return nil
	}
	return b.env.Topology.Forget(ctx, p.source)
}

// administer runs f on a resource, with an up-to-date catalog.
func (b *Bus) administer(ctx context.Context, r Resource, f func(context.Context, driver.Source) error) error {
	src, err := resolve(r)
	if err != nil {
		return err
	}
	if src.Kind == driver.Reply {
		return invalid("an inbox is not kept on the broker")
	}
	return b.call(ctx, func(ctx context.Context) error {
		if err := b.env.Topology.Refresh(ctx); err != nil {
			return err
		}
		return f(ctx, src)
	})
}

// A part is a source, or one of the engine's queues beside it.
type part struct {
	source driver.Source
	spec   driver.Spec
}

// partsOf returns src and then its other queues, and creates nothing. It returns
// none for dead letters that have not been needed yet.
func (b *Bus) partsOf(ctx context.Context, src driver.Source) ([]part, error) {
	t := b.env.Topology
	candidates := []driver.Source{src}
	if src.Group == "" {
		candidates = append(candidates, names.Delay.Of(src))
	}
	for _, lane := range topology.Lanes(src) {
		candidates = append(candidates, lane, names.Delay.Of(lane))
	}
	var parts []part
	for _, s := range candidates {
		if record, ok := t.Lookup(s); ok {
			parts = append(parts, part{s, t.SpecOf(s, record)})
		}
	}
	if len(parts) > 0 && parts[0].source == src {
		return parts, nil
	}

	if role, served := names.RoleOf(src.Destination); role == names.Dead {
		origin, err := names.Parse(served)
		if err == nil {
			_, err = b.partsOf(ctx, origin)
		}
		return nil, err
	}
	if !src.Attached {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, names.Format(src))
	}
	spec, err := t.Declare(ctx, driver.Source{Destination: src.Destination}, topology.Wish{})
	return append([]part{{src, spec}}, parts...), err
}

// idleParts is partsOf, for a source that must have no consumers.
func (b *Bus) idleParts(ctx context.Context, src driver.Source) ([]part, error) {
	parts, err := b.partsOf(ctx, src)
	if err != nil || len(parts) == 0 || !src.Durable() {
		return parts, err
	}
	stats, err := b.env.Driver.Inspect(ctx, src, parts[0].spec)
	if err == nil && stats.Consumers > 0 {
		err = fmt.Errorf("%w: %s has consumers (%d); stop them first", ErrInUse, names.Format(src), stats.Consumers)
	}
	return parts, err
}
