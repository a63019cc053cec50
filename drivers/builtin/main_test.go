package builtin_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/builtin/file"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	jobs    = bt.Queue("jobs")
	orders  = bt.Group("orders", "")
	billing = bt.Group("orders", "billing")

	memories atomic.Int64
)

const anyShard = driver.AnyShard

func newMemURL() string { return fmt.Sprintf("mem://test%d?", memories.Add(1)) }

// onBoth runs a test with the URL, ready for options, of a new broker on each store.
func onBoth(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("mem", func(t *testing.T) { test(t, newMemURL()) })
	t.Run("file", func(t *testing.T) { test(t, "file://"+t.TempDir()+"?") })
}

// inBubble runs a test with a fake clock on a private broker in memory.
func inBubble(t *testing.T, options string, test func(t *testing.T, c *bt.Client)) {
	synctest.Test(t, func(t *testing.T) { test(t, bt.Open(t, "mem://?"+options)) })
}

func equal[V comparable](t bt.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func is(t bt.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func mustHearOfGap(t bt.T, m *bt.Member, words string) {
	t.Helper()
	if reason := bt.Await(t, m.Gaps, "the gap"); !strings.Contains(reason.Error(), words) {
		t.Fatalf("got the gap %q, want %q", reason, words)
	}
}

// offered acks and returns all that a member in a bubble can get now.
func offered(m *bt.Member) (ids []string) {
	for {
		synctest.Wait()
		select {
		case d := <-m.Deliveries:
			ids = append(ids, d.ID)
			d.Ack()
		default:
			return ids
		}
	}
}
