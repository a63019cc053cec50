package console

import (
	"context"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	healthTimeout = 5 * time.Second
	listTimeout   = time.Minute

	// Between two listings the broker rests for the longest of: minRest, restPerEntry
	// for each entry, and restFactor times as long as the last one took.
	minRest, maxRest = 2 * time.Second, time.Minute
	restPerEntry     = 10 * time.Millisecond
	restFactor       = 5
)

// An overview is one sample of the whole namespace. The page works out rates from two.
type overview struct {
	Backend string `json:"backend"`
	// At is when it was taken, and Next how long until there can be another, in milliseconds.
	At   int64 `json:"at"`
	Next int64 `json:"next"`
	// Problem is why the broker gave no entries, and Down says that it failed its health check.
	Problem string  `json:"problem,omitempty"`
	Down    bool    `json:"down,omitempty"`
	Entries []entry `json:"entries"`
}

type entry struct {
	Name      string     `json:"name"`
	Shards    int        `json:"shards"`
	Subjects  []string   `json:"subjects,omitempty"`
	Where     string     `json:"where,omitempty"`
	Backlog   core.Count `json:"backlog"`
	Consumers core.Count `json:"consumers"`
	Published core.Count `json:"published"`
}

// overviewCache gives all open pages the same sample, so that the load on the
// broker does not grow with their number.
type overviewCache struct {
	bus *core.Bus
	// turn is a lock that a request can stop waiting for.
	turn    chan struct{}
	last    overview
	expires time.Time
}

func newOverviewCache(bus *core.Bus) *overviewCache {
	return &overviewCache{bus: bus, turn: make(chan struct{}, 1)}
}

func (c *overviewCache) get(ctx context.Context, _ struct{}) (overview, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return overview{}, ctx.Err()
	}
	if !time.Now().Before(c.expires) {
		sample, rest := c.sample(ctx)
		if err := ctx.Err(); err != nil {
			// A page that left says nothing about the broker.
			return overview{}, err
		}
		c.last, c.expires = sample, time.Now().Add(rest)
	}
	current := c.last
	current.Next = time.Until(c.expires).Milliseconds() + 1
	return current, nil
}

func (c *overviewCache) sample(ctx context.Context) (_ overview, rest time.Duration) {
	began := time.Now()
	sample := overview{Backend: c.bus.Backend(), At: began.UnixMilli(), Entries: []entry{}}
	// Health comes first, so that a silent broker shows long before a listing would time out.
	probing, stop := context.WithTimeout(ctx, healthTimeout)
	defer stop()
	if err := c.bus.Health(probing); err != nil {
		sample.Problem, sample.Down = describe(err), true
		return sample, minRest
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	infos, err := c.bus.List(ctx)
	if err != nil {
		sample.Problem = describe(err)
	}
	for _, info := range infos {
		e := entry{
			Name: info.Name, Shards: info.Shards, Where: field(info.Where).String(),
			Backlog: info.Backlog, Consumers: info.Consumers, Published: info.Published,
		}
		for _, pattern := range info.Subjects {
			e.Subjects = append(e.Subjects, field(pattern).String())
		}
		sample.Entries = append(sample.Entries, e)
	}
	return sample, min(maxRest, max(minRest, restPerEntry*time.Duration(len(infos)), restFactor*time.Since(began)))
}
