package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	"github.com/ferry/ferry/core/internal/topology"
)

// Count is a figure that a broker may not know.
type Count int64

// Known reports whether the broker gave the figure.
func (c Count) Known() bool { return c >= 0 }

func (c Count) String() string {
	if !c.Known() {
		return "unknown"
	}
	return strconv.FormatInt(int64(c), 10)
}

// MarshalJSON writes an unknown count as null.
func (c Count) MarshalJSON() ([]byte, error) {
	if !c.Known() {
		return []byte("null"), nil
	}
	return []byte(c.String()), nil
}

// Info describes a queue, a topic or a group.
type Info struct {
	Resource Resource
	// Name is the resource's [NameOf].
	Name    string
	Shards  int
	Created time.Time
	// Subjects and Where are a group's filter.
	Subjects []string
	Where    string
	// Backlog counts what waits, with retries and a queue's delayed messages.
	// It may leave out what a member holds.
	Backlog   Count
	Consumers Count
	// Published counts all that the queue or topic ever stored.
	Published Count
	// Position is where a group stands, on a backend with replay.
	Position Position
}

// List describes the namespace's queues, topics, groups and dead letters, by name.
func (b *Bus) List(ctx context.Context) ([]Info, error) {
	var infos []Info
	err := b.call(ctx, func(ctx context.Context) error {
		if err := b.env.Topology.Refresh(ctx); err != nil {
			return err
		}
		for _, record := range b.env.Topology.Records() {
			// The engine's own queues do not parse: they count with their source.
			if r, err := ParseResource(record.Name); err == nil {
				infos = append(infos, Info{Resource: r})
			}
		}
		asking, ctx := errgroup.WithContext(ctx)
		asking.SetLimit(8)
		for i := range infos {
			asking.Go(func() (err error) {
				if infos[i], err = b.inspect(ctx, locate(infos[i].Resource)); errors.Is(err, ErrNotFound) {
					return nil
				}
				return err
			})
		}
		return asking.Wait()
	})
	if err != nil {
		return nil, err
	}
	infos = slices.DeleteFunc(infos, func(info Info) bool { return info.Resource == nil })
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Name, b.Name) })
	return infos, nil
}

// Inspect describes one queue, topic or group.
func (b *Bus) Inspect(ctx context.Context, r Resource) (info Info, err error) {
	err = b.administer(ctx, r, func(ctx context.Context, src driver.Source) error {
		info, err = b.inspect(ctx, src)
		return err
	})
	return info, err
}

func (b *Bus) inspect(ctx context.Context, src driver.Source) (Info, error) {
	parts, err := b.partsOf(ctx, src)
	if err != nil {
		return Info{}, err
	}
	info := Info{Resource: resourceOf(src), Name: names.Format(src)}
	if record, ok := b.env.Topology.Lookup(src); ok {
		info.Created = time.UnixMilli(record.Created)
		if record.Filter != nil {
			info.Subjects, info.Where = slices.Clone(record.Filter.Subjects), record.Filter.Where
		}
	}
	for i, p := range parts {
		stats, err := b.env.Driver.Inspect(ctx, p.source, p.spec)
		if err != nil {
			return Info{}, err
		}
		role, _ := names.RoleOf(p.source.Destination)
		if i == 0 {
			info.Shards, info.Consumers, info.Position = p.spec.Shards, Count(stats.Consumers), AtCursor(stats.Cursor)
		}
		if i == 0 || role == names.High {
			info.Published = info.Published.plus(stats.Published)
		}
		if i == 0 || src.Durable() {
			info.Backlog = info.Backlog.plus(stats.Backlog)
		}
	}
	return info, nil
}

func (c Count) plus(n int64) Count {
	if !c.Known() || n < 0 {
		return driver.Unknown
	}
	return c + Count(n)
}

// Object is something on a broker, such as a topic, a queue or a binding.
type Object = driver.Object

// Plan lists what an operator must create for the resources under
// topology=verify, each one's main object first. It does not ask the broker.
func (b *Bus) Plan(resources ...Resource) ([]Object, error) {
	var objects []Object
	for _, r := range resources {
		src, err := resolve(r)
		if err != nil {
			return nil, err
		}
		_, priorities := r.(priorityQueue)
		objects = append(objects, b.env.Topology.Plan(src, priorities)...)
	}
	return topology.Distinct(objects), nil
}
