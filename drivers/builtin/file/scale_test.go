package file

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

var backlog = flag.Int("backlog", 20_000, "messages in the backlog of TestBacklog, which adds a tenth as many delayed ones")

// TestBacklog drains a backlog past a record that is never acked. With a large
// -backlog and -v it measures the store.
func TestBacklog(t *testing.T) {
	const batchSize, bodySize, shards = 100, 256, 4
	url := "file://" + t.TempDir()
	c := bt.Open(t, url)
	_, err := c.Declare(t.Context(), jobs, driver.Spec{Shards: shards, Shared: true})
	bt.Must(t, err)
	c.Create(delayed)
	bodies := bt.Records(0, 1000, 0, bodySize)
	headers := []driver.Header{{Name: "region", Value: "eu"}, {Name: "tenant", Value: "acme"}, {Name: "version", Value: "2"}}
	fill := func(to driver.Source, count, shards int, due func(i int) int64) {
		for first := 0; first < count; first += batchSize {
			records := make([]*driver.Record, min(batchSize, count-first))
			for j := range records {
				i := first + j
				records[j] = &driver.Record{ID: strconv.Itoa(i), Shard: int32(i % shards), Headers: headers, Body: bodies[i%len(bodies)].Body, Due: due(i)}
			}
			c.Put(to, records...)
		}
	}
	measure := func(what string, count int, work func()) {
		start := time.Now()
		work()
		elapsed := time.Since(start)
		t.Logf("%-8s %10v %9.0f/s  peak memory %s", what, elapsed.Round(time.Millisecond), float64(count)/elapsed.Seconds(), peakMemory())
	}

	tomorrow := time.Now().Add(24 * time.Hour).UnixMilli()
	measure("publish", *backlog, func() { fill(jobs, *backlog, shards, func(int) int64 { return 0 }) })
	measure("delay", *backlog/10, func() { fill(delayed, *backlog/10, 1, func(i int) int64 { return tomorrow + int64(i*7919%100_000) }) })
	measure("close", 1, func() { bt.Must(t, c.Shut()) })
	measure("reopen", 1, func() { c = bt.Open(t, url) })
	measure("drain", *backlog, func() {
		m := c.Join(jobs)
		var seen [shards]int
		for range *backlog {
			d := <-m.Deliveries
			if id, _ := strconv.Atoi(d.ID); id != seen[d.Shard]*shards+int(d.Shard) {
				t.Fatalf("got %s out of order", d.ID)
			}
			if seen[d.Shard]++; d.ID != "0" {
				d.Ack()
			}
		}
		m.Leave()
	})
	if got := fmt.Sprint(c.Waiting(jobs), " ", c.Stats(delayed).Backlog); got != fmt.Sprint("0 ", *backlog/10) {
		t.Errorf("the unacked records and the delayed count are %s", got)
	}
}

func peakMemory() string {
	status, _ := os.ReadFile("/proc/self/status")
	if match := regexp.MustCompile(`VmHWM:\s*(.*)`).FindSubmatch(status); match != nil {
		return string(match[1])
	}
	return "unknown"
}
