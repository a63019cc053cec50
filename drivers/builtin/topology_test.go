package builtin_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func TestNamespacesAndKindsKeepApart(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		plain, spaced, topic := bt.Open(t, url), bt.Open(t, url+"namespace=n"), bt.Group("jobs", "g")
		plain.Create(jobs, topic)
		spaced.Create(jobs)
		plain.Put(jobs, bt.Record("plain", 0, 0))
		plain.Put(topic, bt.Record("topic", 0, 0))
		spaced.Put(jobs, bt.Record("spaced", 0, 0))
		equal(t, "topic", plain.Waiting(topic), "topic")
		equal(t, "namespace", spaced.Waiting(jobs), "spaced")
		attached := jobs
		attached.Attached = true
		equal(t, "attached", spaced.Waiting(attached), "plain")
		attached.Name = "absent"
		_, err := spaced.Declare(t.Context(), attached, bt.Spec)
		is(t, err, driver.ErrNotFound)
	})
}

func TestTheFirstDeclarationFixesTheShards(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		c.Create(jobs)
		spec, err := c.Declare(t.Context(), jobs, driver.Spec{Shards: 9, Shared: true})
		bt.Must(t, err)
		equal(t, "shards", spec.Shards, bt.Spec.Shards)
		is(t, c.Send(t.Context(), jobs.Destination, spec, []*driver.Record{{}, {Shard: 2}}), driver.ErrRefused)
		equal(t, "backlog", c.Stats(jobs).Backlog, 0)
	})
}

func TestVerifyCreatesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c, strict := bt.Open(t, url), bt.Open(t, url+"topology=verify")
		_, err := strict.ReadCatalog(t.Context(), -1)
		is(t, err, driver.ErrNotFound)
		for missing, src := range []driver.Source{orders, billing} {
			_, err = strict.Declare(t.Context(), billing, bt.Spec)
			is(t, err, driver.ErrNotFound)
			report, _ := errors.AsType[*driver.MissingError](err)
			equal(t, "missing objects", len(report.Objects), 2-missing)
			c.Create(src)
		}
		strict.Create(billing)
	})
}

func TestDelete(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		c.Create(billing)
		c.Put(orders, bt.Record("old", 0, 0))
		m := c.Join(billing)
		is(t, c.Delete(t.Context(), billing, bt.Spec), driver.ErrInUse)
		is(t, c.Purge(t.Context(), billing, bt.Spec), driver.ErrInUse)
		m.Leave()
		is(t, c.Delete(t.Context(), orders, bt.Spec), driver.ErrInUse)
		for _, src := range []driver.Source{billing, billing, orders, orders} {
			bt.Must(t, c.Delete(t.Context(), src, bt.Spec))
		}
		is(t, c.Send(t.Context(), orders.Destination, bt.Spec, bt.Records(0, 1, 0, 0)), driver.ErrNotSent)
		is(t, c.Join(billing).Err, driver.ErrNotFound)
		c.Create(billing)
		equal(t, "replayed", seek(t, c, driver.Position{}), "")
	})
}

func TestCatalog(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		bt.Must(t, c.AppendCatalog(t.Context(), []byte("a")))
		grown := make(chan string)
		go func() {
			entries, err := c.ReadCatalog(t.Context(), 1)
			grown <- fmt.Sprintf("%s %v", entries, err)
		}()
		bt.Must(t, c.AppendCatalog(t.Context(), []byte("b")))
		equal(t, "notified", bt.Await(t, grown, "the catalog"), "[a b] <nil>")
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		_, err := c.ReadCatalog(ctx, 2)
		is(t, err, context.Canceled)
		bt.Must(t, c.Shut())

		for namespace, want := range map[string]string{"": "[a b]", "namespace=n": "[]"} {
			entries, err := bt.Open(t, url+namespace).ReadCatalog(t.Context(), -1)
			bt.Must(t, err)
			equal(t, "entries", fmt.Sprintf("%s", entries), want)
		}
	})
}

func TestDeletingTheCatalog(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		c := bt.Open(t, url)
		bt.Must(t, c.AppendCatalog(t.Context(), []byte("a")))
		bt.Must(t, c.AppendCatalog(t.Context(), []byte("b")))
		bt.Must(t, c.Delete(t.Context(), driver.Source{}, driver.Spec{}))
		bt.Must(t, c.AppendCatalog(t.Context(), []byte("c")))
		bt.Must(t, c.Shut())
		entries, err := bt.Open(t, url).ReadCatalog(t.Context(), -1)
		equal(t, "entries", fmt.Sprintf("%s %v", entries, err), "[c] <nil>")
	})
}

func TestOptions(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		bt.Open(t, url+"retention=5m")
		bt.Open(t, url+"retention=300s")
		bt.Open(t, url)
		for _, bad := range []string{"retention=6m", "retention=-1s", "live_bytes=0", "retention_bytes=1MB", "max_bytes=0"} {
			_, err := bt.Dial(t.Context(), url+bad)
			is(t, err, driver.ErrInvalid)
		}
	})
}

func TestAnUnnamedBrokerIsPrivate(t *testing.T) {
	bt.Open(t, "mem://").Create(jobs)
	_, err := bt.Open(t, "mem://").Inspect(t.Context(), jobs, bt.Spec)
	is(t, err, driver.ErrNotFound)
}
