package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/integration/brokers"
)

func TestNameServers(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	address := b.Addr(brokers.Plain)
	byName := strings.Replace(address, "127.0.0.1", "localhost", 1)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	for _, hosts := range []string{address, byName, byName + "," + address, silent.Addr().String() + "," + byName} {
		bus := open(t, strings.Replace(scratch(b, "cluster="+brokers.RocketMQCluster), address, hosts, 1))
		must(t, bus.Publish(testContext(t), shared, text(hosts)))
		take(t, subscribe(t, bus, shared), 1)
	}
	if _, err := core.Open(testContext(t), b.URL+"?cluster=other"); err == nil || !strings.Contains(err.Error(), brokers.RocketMQCluster) {
		t.Errorf("got %v, want an error that names the real cluster", err)
	}
}

// placesOf returns the broker and queue in which each shard's key lands.
func placesOf(t *testing.T, bus *core.Bus, topic core.Topic, shards ...int) []string {
	t.Helper()
	ctx := testContext(t)
	ends := func() []string {
		info, err := bus.Inspect(ctx, topic)
		must(t, err)
		return strings.Split(info.Position.Cursor(), ",")
	}
	var places []string
	for _, shard := range shards {
		before := ends()
		must(t, bus.Publish(ctx, topic, onEveryShard(4)[shard]))
		for _, end := range ends() {
			if !slices.Contains(before, end) {
				place, _, _ := strings.Cut(end, ":")
				places = append(places, place)
			}
		}
	}
	return places
}

func TestTwoBrokers(t *testing.T) {
	a, ctx := backend.Broker(t), t.Context()
	url := scratch(a)
	const old, orders = core.Topic("old"), core.Topic("orders")
	bus := open(t, url)
	must(t, bus.Declare(ctx, old.Group("g")))
	oldPlaces := placesOf(t, bus, old, 0, 1, 2, 3)

	// Its name sorts first, so whatever went by the order of routes would move to it.
	const added = "broker-0"
	ip, err := a.Exec(ctx, "hostname", "-i")
	must(t, err)
	b := start(t, brokers.WithConfig("brokerName="+added, "registerNameServerPeriod=10000", "namesrvAddr=127.0.0.1:9876;"+strings.Fields(ip)[0]+":9876"))
	registered := func(want bool) {
		until(t, "the name server to notice", func() bool {
			return strings.Contains(administer(t, a, "topicRoute", "-t", brokers.RocketMQCluster), added) == want
		})
	}
	registered(true)
	defer func() {
		must(t, b.Kill(ctx))
		registered(false)
	}()

	bus = open(t, url)
	if now := placesOf(t, bus, old, 0, 1, 2, 3); !slices.Equal(now, oldPlaces) {
		t.Errorf("adding a broker moved the shards from %q to %q", oldPlaces, now)
	}
	sub := subscribe(t, bus, orders.Group("g"))
	places := placesOf(t, bus, orders, 0, 1, 2, 3)
	if want := []string{added + "/0", added + "/1", "broker-a/0", "broker-a/1"}; !slices.Equal(slices.Sorted(slices.Values(places)), want) {
		t.Fatalf("the shards are in %q, want %q", places, want)
	}
	take(t, sub, 4)
	homedOnAdded := scratch(a)
	must(t, open(t, homedOnAdded).Declare(ctx, shared))
	must(t, sub.Close(ctx))

	// While it is down, its shards wait and all else goes on, in a process that starts meanwhile too.
	must(t, b.Kill(ctx))
	registered(false)
	bus = open(t, url)
	sub = subscribe(t, bus, orders.Group("g"))
	var waiting []*core.Message
	for shard, m := range onEveryShard(4) {
		if m.Subject = "meanwhile"; strings.HasPrefix(places[shard], added) {
			waiting = append(waiting, m)
		} else {
			must(t, bus.Publish(ctx, orders, m))
		}
	}
	must(t, bus.Publish(ctx, orders, text("a"), text("b"), text("c"), text("d")))
	take(t, sub, 6)
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := open(t, homedOnAdded).Declare(brief, core.Queue("other")); err == nil {
		t.Error("a second catalog was started while the first one's broker was down")
	}
	receipt, err := open(t, url+"&publish_timeout=5m").PublishAsync(ctx, orders, waiting...)
	must(t, err)

	must(t, b.Restart(ctx))
	must(t, receipt.Wait(testContext(t)))
	// The broker may have lost its last offsets, so older messages can come again.
	for left := len(waiting); left > 0; {
		if take(t, sub, 1)[0].Subject == "meanwhile" {
			left--
		}
	}
	if now := placesOf(t, bus, orders, 0, 1, 2, 3); !slices.Equal(now, places) {
		t.Errorf("the outage moved the shards from %q to %q", places, now)
	}
}

func openDriver(t *testing.T, url string) driver.Driver {
	t.Helper()
	config, err := driver.ParseURL(url)
	must(t, err)
	d, err := config.Open(testContext(t))
	must(t, err)
	t.Cleanup(func() { must(t, d.Close(context.Background())) })
	return d
}

func TestCatalogHasOneOrderAndNeverExpires(t *testing.T) {
	b, ctx := backend.Broker(t), t.Context()
	url := scratch(b)
	const writers, each = 4, 10
	drivers, errs := make([]driver.Driver, writers), make([]error, writers)
	idle := openDriver(t, url)
	var running sync.WaitGroup
	for w := range drivers {
		drivers[w] = openDriver(t, url)
		running.Go(func() {
			for i := range each {
				errs[w] = errors.Join(errs[w], drivers[w].AppendCatalog(ctx, fmt.Appendf(nil, "%d \xff %d", w, i)))
			}
		})
	}
	read := func(d driver.Driver) string {
		entries, err := d.ReadCatalog(testContext(t), -1)
		must(t, err)
		return fmt.Sprintf("%d: %q", len(entries), entries)
	}
	read(idle)
	running.Wait()
	must(t, errors.Join(errs...))

	// Nobody reads before the messages are gone, so only the writers can have archived them.
	must(t, expire(ctx, b, idle.Objects(driver.Source{}, driver.Spec{})[0].Name))
	must(t, b.Restart(ctx))
	want := read(openDriver(t, url))
	if !strings.HasPrefix(want, fmt.Sprint(writers*each, ":")) {
		t.Fatalf("a new reader has %s", want)
	}
	for _, d := range append(drivers, idle) {
		if got := read(d); got != want {
			t.Errorf("one reader has\n%s, and another\n%s", got, want)
		}
	}
}

// The broker confirms a message before it adds it to its queue.
func TestConfirmedMessagesAreCountedAtOnce(t *testing.T) {
	t.Parallel()
	url, ctx := scratch(backend.Broker(t)), testContext(t)
	writer, reader := open(t, url), open(t, url)
	batch := make([]*core.Message, 2000)
	for i := range batch {
		batch[i] = text("m")
	}
	for round := 1; round <= 10; round++ {
		must(t, writer.Publish(ctx, shared, batch...))
		info, err := reader.Inspect(ctx, shared)
		must(t, err)
		if want := core.Count(round * len(batch)); info.Backlog != want {
			t.Fatalf("a backlog of %v, want %v", info.Backlog, want)
		}
	}
}

func TestShardsHaveOneWinner(t *testing.T) {
	t.Parallel()
	url := scratch(backend.Broker(t))
	src := driver.Source{Destination: driver.Destination{Kind: driver.Queue, Name: "jobs"}}
	specs, errs := make([]driver.Spec, 6), make([]error, 6)
	var running sync.WaitGroup
	for i := range specs {
		d := openDriver(t, url)
		running.Go(func() { specs[i], errs[i] = d.Declare(t.Context(), src, driver.Spec{Shards: i + 1, Shared: true}) })
	}
	running.Wait()
	must(t, errors.Join(errs...))
	for _, spec := range specs {
		if spec.Shards != specs[0].Shards {
			t.Fatalf("they disagree: %+v", specs)
		}
	}
}

func TestTimersDoNotOutliveTheirSource(t *testing.T) {
	t.Parallel()
	bus := open(t, scratch(backend.Broker(t)))
	for name, empty := range map[string]func(context.Context, core.Queue) error{
		"purged":  func(ctx context.Context, q core.Queue) error { return bus.Purge(ctx, q) },
		"deleted": func(ctx context.Context, q core.Queue) error { return bus.Delete(ctx, q) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			queue, ctx := core.Queue(name), testContext(t)
			must(t, bus.Declare(ctx, queue))
			due := time.Now().Add(6 * time.Second)
			must(t, bus.Publish(ctx, queue, &core.Message{Key: "k", DeliverAt: due, Body: []byte("void")}))
			must(t, empty(ctx, queue))
			must(t, bus.Publish(ctx, queue, &core.Message{Key: "k", DeliverAt: due.Add(2 * time.Second), Body: []byte("kept")}))
			if got := take(t, subscribe(t, bus, queue), 1)[0]; string(got.Body) != "kept" {
				t.Errorf("got %q", got.Body)
			}
		})
	}
}
