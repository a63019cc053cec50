package activemq_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/ferry/ferry/core/driver"
)

var (
	sharedOnly = driver.Spec{Shared: true}
	oneShard   = driver.Spec{Shards: 1}
	twoShards  = driver.Spec{Shards: 2, Shared: true}
)

// The broker requeues what a departing member held behind the redeliveries that it had not reached.
func TestShardOrderSurvivesShortTurns(t *testing.T) {
	t.Parallel()
	d := openDriver(t, backend.URL(t))
	src := queueSource(unique("order"))
	declare(t, d, oneShard, src)
	const total = 150
	must(t, d.Send(testContext(t), src.Destination, oneShard, numbered(total, 0)))

	next := 0
	for _, turn := range []struct{ window, acks int }{{100, 0}, {8, 3}, {1, 0}, {30, 10}, {2, 1}, {total, total - 14}} {
		m := join(t, d, src, oneShard, turn.window)
		claim := <-m.claims
		for i, got := range fetch(t, claim, min(turn.window, total-next)) {
			if want := strconv.Itoa(next + i); got.Record.ID != want {
				t.Fatalf("with a window of %d, record %d is %s, want %s", turn.window, i, got.Record.ID, want)
			}
			if i < turn.acks {
				claim.Feed.Ack(got.Receipt)
			}
		}
		next += turn.acks
		m.leave(t)
	}
	if left := peekIDs(t, d, src, oneShard); len(left) > 0 {
		t.Errorf("acked records are still there: %v", left)
	}
}

// The broker's own limit is 6 redeliveries, and it audits message IDs.
func TestBrokerDiscardsNothing(t *testing.T) {
	t.Parallel()
	d := openDriver(t, backend.URL(t))
	src := queueSource(unique("kept"))
	declare(t, d, sharedOnly, src)
	expired := &driver.Record{ID: "ID:host-1-1-1:1:1:1:1", Shard: driver.AnyShard, Time: 1, ExpiresAt: 2}
	must(t, d.Send(testContext(t), src.Destination, sharedOnly, []*driver.Record{expired, expired, expired}))
	for range 12 {
		m := join(t, d, src, sharedOnly, 3)
		for _, got := range fetch(t, <-m.claims, 3) {
			if got.Record.ID != expired.ID || got.Record.ExpiresAt != expired.ExpiresAt {
				t.Fatalf("got %+v", got.Record)
			}
		}
		m.leave(t)
	}
}

func TestPeekAndPurgeReachPastThePages(t *testing.T) {
	t.Parallel()
	ctx, d := testContext(t), openDriver(t, backend.URL(t))
	topic := unique("paged")
	for _, src := range []driver.Source{queueSource(topic), topicSource(topic, "g")} {
		declare(t, d, twoShards, src)
		if ids := peekIDs(t, d, src, twoShards); len(ids) > 0 {
			t.Fatalf("a new source holds %v", ids)
		}
		records := slices.Concat(numbered(1500, driver.AnyShard), numbered(3, 1))
		must(t, d.Send(ctx, src.Destination, twoShards, records))
		for range 2 {
			ids := peekIDs(t, d, src, twoShards)
			if !slices.EqualFunc(ids, records, func(id string, r *driver.Record) bool { return id == r.ID }) {
				t.Fatalf("peeked at %d records, want %d in order", len(ids), len(records))
			}
		}
		visits := 0
		must(t, d.Peek(ctx, src, twoShards, func(*driver.Record) bool { visits++; return visits < 5 }))
		if visits != 5 {
			t.Errorf("Peek made %d visits after it was told to stop at 5", visits)
		}
		must(t, d.Purge(ctx, src, twoShards))
		if ids := peekIDs(t, d, src, twoShards); len(ids) > 0 {
			t.Fatalf("%d records survived Purge", len(ids))
		}
	}
}

func TestInspectCountsMembers(t *testing.T) {
	t.Parallel()
	d := openDriver(t, backend.URL(t))
	name := unique("counted")
	for _, src := range []driver.Source{queueSource(name), topicSource(name, ""), topicSource(name, "a.b")} {
		declare(t, d, twoShards, src)
		expect := func(consumers int) {
			t.Helper()
			got, err := d.Inspect(testContext(t), src, twoShards)
			must(t, err)
			if want := (driver.Stats{Backlog: driver.Unknown, Consumers: int64(consumers), Published: driver.Unknown}); got != want {
				t.Errorf("%+v: got %+v, want %+v", src, got, want)
			}
		}
		expect(0)
		first, second := join(t, d, src, twoShards, 1), join(t, d, src, twoShards, 1)
		expect(2)
		first.leave(t)
		second.leave(t)
		expect(0)
	}
}

func TestCatalogIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	checkCatalog(t, backend.Broker(t).URL+"?namespace="+unique("catalog"))
}

// checkCatalog fills a catalog beyond two browse pages, and returns its entries.
func checkCatalog(t *testing.T, url string) [][]byte {
	ctx, early := testContext(t), openDriver(t, url)
	entries, err := early.ReadCatalog(ctx, -1)
	if err != nil || len(entries) > 0 {
		t.Fatalf("a new catalog: %q, %v", entries, err)
	}
	const writers, each = 3, 300
	var wg sync.WaitGroup
	for w := range writers {
		d := openDriver(t, url)
		wg.Go(func() {
			for i := range each {
				entry := fmt.Appendf(nil, "%d/%d", w, i)
				if err := d.AppendCatalog(ctx, entry); err != nil {
					t.Error(err)
					return
				}
				if i%20 != 0 {
					continue
				}
				got, err := early.ReadCatalog(ctx, -1)
				if err != nil || !slices.ContainsFunc(got, func(e []byte) bool { return string(e) == string(entry) }) {
					t.Errorf("entry %s is not among %d: %v", entry, len(got), err)
				}
			}
		})
	}
	wg.Wait()
	entries, err = early.ReadCatalog(ctx, -1)
	if err != nil || len(entries) != writers*each {
		t.Fatalf("got %d entries, want %d: %v", len(entries), writers*each, err)
	}
	expectCatalog(t, openDriver(t, url), entries)
	return entries
}

func expectCatalog(t *testing.T, d driver.Driver, want [][]byte) {
	t.Helper()
	got, err := d.ReadCatalog(testContext(t), -1)
	if err != nil || !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("got %d entries, want the same %d in the same order: %v", len(got), len(want), err)
	}
}

func TestNamesNeverShareMessages(t *testing.T) {
	t.Parallel()
	d := openDriver(t, backend.URL(t))
	a := unique("a")
	var sources []driver.Source
	for _, name := range []string{a, a + ".b", a + "..b", a + ".", "." + a, a + ".0", "VirtualTopic." + a, "Consumer.g.VirtualTopic." + a} {
		sources = append(sources, queueSource(name), topicSource(name, "g"), topicSource(name, "g.VirtualTopic"))
	}
	declare(t, d, twoShards, sources...)
	label := func(to driver.Destination) string { return fmt.Sprint(to.Kind, to.Name) }
	sent := map[driver.Destination]bool{}
	for _, src := range sources {
		if to := src.Destination; !sent[to] {
			sent[to] = true
			must(t, d.Send(testContext(t), to, twoShards, []*driver.Record{{ID: label(to), Shard: driver.AnyShard}, {ID: label(to), Shard: 0}}))
		}
	}
	for _, src := range sources {
		if got, want := peekIDs(t, d, src, twoShards), label(src.Destination); !slices.Equal(got, []string{want, want}) {
			t.Errorf("%+v holds %q", src, got)
		}
	}
}

// The broker keeps only 1,000 messages for a topic subscriber that gives no credit.
func TestLiveSubscriberMissesNothingSilently(t *testing.T) {
	t.Parallel()
	ctx, d := testContext(t), openDriver(t, backend.URL(t))
	src := topicSource(unique("live"), "")
	declare(t, d, twoShards, src)
	m := join(t, d, src, twoShards, 4)
	claim := <-m.claims

	records := numbered(3000, 0)
	for i, r := range records {
		r.Shard = int32(i%3 - 1)
	}
	must(t, d.Send(ctx, src.Destination, twoShards, records))
	for i, got := range fetch(t, claim, len(records)) {
		if got.Record.ID != records[i].ID {
			t.Fatalf("record %d is %s", i, got.Record.ID)
		}
	}
	if len(m.gaps) > 0 {
		t.Fatalf("a gap was reported: %v", <-m.gaps)
	}

	// The second subscriber's link follows the first's, so its last message shows that both have all.
	witness := join(t, d, src, twoShards, 4)
	heard := <-witness.claims
	large := []*driver.Record{{ID: "large", Shard: 0, Body: make([]byte, driver.DefaultMaxBody)}}
	for range 40 {
		must(t, d.Send(ctx, src.Destination, twoShards, large))
		fetch(t, heard, 1)
	}
	fetch(t, claim, 1)
	if len(m.gaps) == 0 {
		t.Error("no gap was reported after 40 MB went unread")
	}
	witness.leave(t)
	m.leave(t)
}

func TestVerifyCreatesNothing(t *testing.T) {
	t.Parallel()
	ctx, url := testContext(t), backend.Broker(t).URL+"?namespace="+unique("verify")
	checker, creator := openDriver(t, url+"&topology=verify"), openDriver(t, url)
	expectMissing := func(err error, want []driver.Object) {
		t.Helper()
		if missing, ok := errors.AsType[*driver.MissingError](err); !ok || !slices.Equal(missing.Objects, want) {
			t.Fatalf("got %v, want missing %v", err, want)
		}
	}
	for _, src := range []driver.Source{queueSource("q"), topicSource("t", ""), topicSource("t", "g")} {
		for range 2 { // The first look must not have created it.
			_, err := checker.Declare(ctx, src, twoShards)
			expectMissing(err, checker.Objects(src, twoShards))
		}
		declare(t, creator, twoShards, src)
		declare(t, checker, twoShards, src)
	}

	_, err := creator.ReadCatalog(ctx, -1)
	must(t, err)
	expectMissing(checker.AppendCatalog(ctx, []byte("x")), checker.Objects(driver.Source{}, driver.Spec{}))
	must(t, creator.AppendCatalog(ctx, []byte("x")))
	expectCatalog(t, checker, [][]byte{[]byte("x")})
}

func TestOversizeMessageIsRefused(t *testing.T) {
	t.Parallel()
	ctx, d := testContext(t), openDriver(t, backend.Broker(t).URL+"?max_body=20000000")
	src := queueSource(unique("large"))
	declare(t, d, sharedOnly, src)
	records := numbered(3, driver.AnyShard)
	records[0].Body, records[1].Body = make([]byte, 2<<20), make([]byte, 16<<20)
	results, ok := errors.AsType[driver.SendErrors](d.Send(ctx, src.Destination, sharedOnly, records))
	if !ok || results[0] != nil || !errors.Is(results[1], driver.ErrRefused) || !errors.Is(results[2], driver.ErrNotSent) {
		t.Fatalf("got %q, want stored, refused and not sent", []error(results))
	}
	if ids := peekIDs(t, d, src, sharedOnly); !slices.Equal(ids, []string{"0"}) {
		t.Errorf("the queue holds %q", ids)
	}
}

func TestReplyAddresses(t *testing.T) {
	t.Parallel()
	d := openDriver(t, backend.URL(t))
	reply := func(address string) error {
		return d.Send(testContext(t), driver.Destination{Kind: driver.Reply, Name: address}, driver.Spec{}, numbered(1, driver.AnyShard))
	}
	must(t, reply("temp-queue://ID:gone-1-1-1:1:0"))
	named := unique("replies")
	must(t, reply(named))
	must(t, reply("queue://"+named))
	if ids := peekIDs(t, d, queueSource(named), sharedOnly); len(ids) != 2 {
		t.Errorf("the reply queue holds %q", ids)
	}
	for _, address := range []string{" ", "queue://", "a,b", "topic://>", "a?b=%", "\xff"} {
		if err := reply(address); !errors.Is(err, driver.ErrRefused) {
			t.Errorf("a reply to %q: got %v, want a refusal", address, err)
		}
	}
}
