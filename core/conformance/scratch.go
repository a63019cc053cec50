package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// shards is the number that cases use unless they need more, to spare the broker.
const shards = 2

func (s *suite) scratchNamespace() string {
	return cmp.Or(s.config.Namespace, "verify") + "-" + strings.ToLower(rand.Text()[:8])
}

// withOptions sets URL options, given as "name=value".
func withOptions(base string, options ...string) string {
	address, query, _ := strings.Cut(base, "?")
	values, _ := url.ParseQuery(query) // The target's URL has been parsed before.
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		values.Set(name, value)
	}
	return address + "?" + values.Encode()
}

// URL is the target's, in the case's namespace, with options given as "name=value".
func (t *T) URL(options ...string) string { return t.scratch(t.suite.URL, options...) }

func (t *T) scratch(base string, options ...string) string {
	return withOptions(withOptions(base, "namespace="+t.namespace,
		"shards="+strconv.Itoa(shards), "max_body="+strconv.Itoa(core.DefaultMaxBody)), options...)
}

// Open opens a bus in the case's namespace, and closes it after the case.
// Several of them stand for separate processes.
func (t *T) Open(opts ...core.Option) *core.Bus { return t.openAt(t.URL(), opts...) }

func (t *T) openAt(url string, opts ...core.Option) *core.Bus {
	bus, err := t.dial(t.ctx, url, opts...)
	t.Must(err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), min(teardownTimeout, t.suite.Timeout))
		defer cancel()
		// Cases end with work in hand, so only a Close that hangs is a fault.
		if err := bus.Close(ctx); err != nil && ctx.Err() != nil {
			t.Errorf("Close after the case: %v", err)
		}
	})
	return bus
}

func (t *T) dial(ctx context.Context, url string, opts ...core.Option) (*core.Bus, error) {
	// What is noted here is emptied later, so it must be the case's own.
	if config, err := driver.ParseURL(url); err == nil && strings.HasPrefix(config.Namespace, t.namespace) {
		t.mu.Lock()
		if !slices.Contains(t.used, config.Namespace) {
			t.used = append(t.used, config.Namespace)
		}
		t.mu.Unlock()
	}
	return core.Open(ctx, url, append(t.options(), opts...)...)
}

func (t *T) options() []core.Option {
	return append([]core.Option{core.WithLogger(t.log.logger())}, t.suite.Options...)
}

// reach turns a wrong URL into one error, rather than one for each case.
func (s *suite) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, teardownTimeout)
	defer cancel()
	bus, err := core.Open(ctx, s.URL, append([]core.Option{core.WithLogger(slog.New(slog.DiscardHandler))}, s.Options...)...)
	if err != nil {
		return err
	}
	return bus.Close(ctx)
}

// sweep removes what the case created, and returns what may be left.
func (t *T) sweep() []core.Object {
	t.mu.Lock()
	used, left := slices.Clone(t.used), t.left.all()
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), teardownTimeout)
	defer cancel()
	for _, namespace := range used {
		left = append(left, t.sweepNamespace(ctx, namespace)...)
	}
	return left
}

func (t *T) sweepNamespace(ctx context.Context, namespace string) []core.Object {
	url := t.URL("namespace=" + namespace)
	err := core.DeleteNamespace(ctx, url, t.options()...)
	// A broker may take a moment to notice that the members have gone.
	for tries := 0; errors.Is(err, core.ErrInUse) && tries < 10; tries++ {
		time.Sleep(100 * time.Millisecond)
		err = core.DeleteNamespace(ctx, url, t.options()...)
	}
	if err == nil {
		return nil
	}
	if left := t.purgeNamespace(ctx, url); len(left) > 0 {
		return left
	}
	return []core.Object{{Kind: "namespace", Name: namespace}}
}

// purgeNamespace empties what cannot be deleted, and returns its objects if it can tell.
func (t *T) purgeNamespace(ctx context.Context, url string) []core.Object {
	bus, err := core.Open(ctx, url, t.options()...)
	if err != nil {
		return nil
	}
	defer bus.Close(ctx)
	infos, _ := bus.List(ctx) // With none, the caller lists the whole namespace.
	var resources []core.Resource
	for _, info := range infos {
		resources = append(resources, info.Resource)
		if source, ok := info.Resource.(core.Source); ok {
			_ = bus.Purge(ctx, source) // It is listed as left either way.
		}
	}
	objects, _ := bus.Plan(resources...)
	return objects
}
