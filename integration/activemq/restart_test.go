package activemq_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/integration/brokers"
)

func TestNewGroupSurvivesACrash(t *testing.T) {
	ctx, b := testContext(t), backend.Broker(t)
	topic := unique("crash")
	group := topicSource(topic, "g")
	declare(t, openDriver(t, b.URL), twoShards, topicSource(topic, ""), group)
	must(t, b.Restart(ctx))

	// The broker has forgotten the topic, but its group still vouches for it.
	declare(t, openDriver(t, b.URL+"?topology=verify"), twoShards, topicSource(topic, ""), group)
	declare(t, openDriver(t, urlAs(brokers.Limited, b)), twoShards, topicSource(topic, ""), group)

	d := openDriver(t, b.URL)
	live := join(t, d, topicSource(topic, ""), twoShards, 2)
	must(t, d.Send(ctx, group.Destination, twoShards, []*driver.Record{{ID: "a", Shard: driver.AnyShard}, {ID: "b", Shard: 1}}))
	if ids := peekIDs(t, d, group, twoShards); !slices.Equal(ids, []string{"a", "b"}) {
		t.Errorf("the group holds %q", ids)
	}
	if got := fetch(t, <-live.claims, 2); got[0].Record.ID != "a" || got[1].Record.ID != "b" {
		t.Errorf("the live subscriber heard %+v and %+v", got[0].Record, got[1].Record)
	}
	live.leave(t)
}

// Operators often turn advisories off, and any queue policy limits a browse to 400 messages.
func TestTunedBroker(t *testing.T) {
	ctx := testContext(t)
	b, err := brokers.Start(ctx, brokers.ActiveMQ, brokers.WithoutProxy(), brokers.WithTunedActiveMQ())
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })

	entries := checkCatalog(t, b.URL)
	d := openDriver(t, b.URL)
	group := topicSource("t", "g")
	declare(t, d, twoShards, topicSource("t", ""), group)
	if stats, err := d.Inspect(ctx, group, twoShards); err != nil || stats.Consumers != driver.Unknown {
		t.Errorf("got %+v, %v, want unknown consumers", stats, err)
	}
	_, err = openDriver(t, b.URL+"?topology=verify").Declare(ctx, group, twoShards)
	if !errors.Is(err, driver.ErrRefused) || !strings.Contains(err.Error(), "advisorySupport") {
		t.Errorf("got %v, want a refusal that names the setting", err)
	}
	must(t, d.Send(ctx, group.Destination, twoShards, numbered(500, driver.AnyShard)))
	if n := len(peekIDs(t, d, group, twoShards)); n != 400 {
		t.Errorf("Peek saw %d records, want the policy's 400", n)
	}

	// Now none of the catalog is in the broker's memory.
	must(t, b.Restart(ctx))
	expectCatalog(t, openDriver(t, b.URL), entries)
}
