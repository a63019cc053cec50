package builtin_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func init() {
	// The command line still overrides these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// model is what each group of one topic, and one queue, has yet to ack.
type model struct {
	url       string
	client    *bt.Client
	retains   bool
	sent      int
	published []*driver.Record
	unacked   map[driver.Source][]*driver.Record
}

func TestAgainstModel(t *testing.T) {
	for _, scheme := range []string{"mem", "file"} {
		t.Run(scheme, func(t *testing.T) {
			root := t.TempDir()
			rapid.Check(t, func(t *rapid.T) {
				m := &model{url: newMemURL(), retains: rapid.Bool().Draw(t, "retains"), unacked: map[driver.Source][]*driver.Record{jobs: nil}}
				if scheme == "file" {
					dir, err := os.MkdirTemp(root, "")
					bt.Must(t, err)
					m.url = "file://" + dir + "?"
				}
				m.url += map[bool]string{true: "retention_bytes=1000000000", false: "retention_bytes=0"}[m.retains]
				m.client = bt.Open(t, m.url)
				m.client.Create(jobs, orders)
				t.Repeat(map[string]func(*rapid.T){
					"send": m.send, "send more": m.send, "consume": m.consume, "consume more": m.consume,
					"reopen": m.reopen, "declare": m.declare, "administer": m.administer, "": m.check,
				})
			})
		})
	}
}

func (m *model) pick(t *rapid.T) driver.Source {
	sources := slices.SortedFunc(maps.Keys(m.unacked), func(a, b driver.Source) int { return strings.Compare(a.Group, b.Group) })
	return rapid.SampledFrom(sources).Draw(t, "source")
}

func (m *model) send(t *rapid.T) {
	to := rapid.SampledFrom([]driver.Source{jobs, orders}).Draw(t, "to")
	var records []*driver.Record
	for range rapid.IntRange(1, 40).Draw(t, "count") {
		m.sent++
		size := rapid.SampledFrom([]int{0, 100, 9000}).Draw(t, "size")
		records = append(records, bt.Record(fmt.Sprint(m.sent), rapid.IntRange(anyShard, 1).Draw(t, "shard"), size))
	}
	m.client.Put(to, records...)
	if to == orders {
		m.published = append(m.published, records...)
	}
	for src := range m.unacked {
		if src.Destination == to.Destination {
			m.unacked[src] = append(m.unacked[src], records...)
		}
	}
}

// consume takes some records, each of which must be the next of its shard, and
// acks some of those in any order.
func (m *model) consume(t *rapid.T) {
	src := m.pick(t)
	member := m.client.Join(src)
	unseen := slices.Clone(m.unacked[src])
	var held []bt.Delivery
	for range len(unseen) - rapid.IntRange(0, len(unseen)).Draw(t, "left") {
		d := member.Next()
		i := slices.IndexFunc(unseen, func(r *driver.Record) bool { return r.Shard == d.Shard })
		if i < 0 || unseen[i].ID != d.ID || !bytes.Equal(unseen[i].Body, d.Body) {
			t.Fatalf("got %s, which is not the next record of shard %d", d.ID, d.Shard)
		}
		unseen, held = slices.Delete(unseen, i, i+1), append(held, d)
	}
	for _, d := range rapid.Permutation(held).Draw(t, "order")[rapid.IntRange(0, len(held)).Draw(t, "unacked"):] {
		d.Ack()
		m.unacked[src] = slices.DeleteFunc(m.unacked[src], func(r *driver.Record) bool { return r.ID == d.ID })
	}
	member.Leave()
}

func (m *model) reopen(t *rapid.T) {
	bt.Must(t, m.client.Shut())
	m.client = bt.Open(t, m.url)
}

func (m *model) declare(t *rapid.T) {
	src := bt.Group("orders", rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "group"))
	m.client.Create(src)
	m.unacked[src] = slices.Clone(m.unacked[src])
}

func (m *model) administer(t *rapid.T) {
	src := m.pick(t)
	switch action := rapid.SampledFrom([]string{"purge", "delete", "rewind"}).Draw(t, "action"); {
	case action == "delete":
		bt.Must(t, m.client.Delete(t.Context(), src, bt.Spec))
		delete(m.unacked, src)
		m.client.Create(jobs)
		m.unacked[jobs] = slices.Clone(m.unacked[jobs])
	case action == "rewind" && src != jobs && m.retains:
		bt.Must(t, m.client.Seek(t.Context(), src, bt.Spec, driver.Position{}))
		m.unacked[src] = slices.Clone(m.published)
	default:
		bt.Must(t, m.client.Purge(t.Context(), src, bt.Spec))
		m.unacked[src] = nil
	}
}

func (m *model) check(t *rapid.T) {
	equal(t, "published", m.client.Stats(orders).Published, int64(len(m.published)))
	for src, records := range m.unacked {
		equal(t, "backlog", m.client.Stats(src).Backlog, int64(len(records)))
		var ids []string
		for _, shard := range []int32{0, 1, anyShard} {
			for _, r := range records {
				if r.Shard == shard {
					ids = append(ids, r.ID)
				}
			}
		}
		equal(t, "waiting", m.client.Waiting(src), strings.Join(ids, " "))
	}
}
