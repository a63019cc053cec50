package file

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childEnv); dir != "" {
		runChild(dir)
	}
	goleak.VerifyTestMain(m)
}

const (
	storeDir  = "/bus"
	retention = 10 * time.Minute
)

var (
	jobs    = bt.Queue("jobs")
	orders  = bt.Group("orders", "")
	billing = bt.Group("orders", "billing")
)

func dialOn(disk vfs.FS) (driver.Driver, error) {
	if err := makeFolder(disk, storeDir); err != nil {
		return nil, err
	}
	options := DefaultOptions()
	options.Retention = retention
	b, err := openBroker(disk, storeDir, options, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	return b.Own(&driver.Config{}), nil
}

func openOn(t *testing.T, disk vfs.FS) *bt.Client {
	t.Helper()
	d, err := dialOn(disk)
	bt.Must(t, err)
	return bt.Wrap(t, d)
}

func mustFail(t *testing.T, err, want error, words string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got the error %v, want %v with %q", err, want, words)
	}
}

// span returns the IDs that wait in a queue, which must be intact and count up
// without a gap. If none waits, both are the number that it ever stored.
func span(t *testing.T, c *bt.Client, src driver.Source) (first, end int, err error) {
	t.Helper()
	stats, err := c.Inspect(t.Context(), src, bt.Spec)
	if err != nil {
		return 0, 0, err
	}
	first = int(stats.Published - stats.Backlog)
	end = first
	err = c.Peek(t.Context(), src, bt.Spec, func(r *driver.Record) bool {
		if r.ID != fmt.Sprint(end) || !bytes.Equal(r.Body, bt.Record(r.ID, 0, len(r.Body)).Body) {
			t.Fatalf("record %d is damaged or missing: got %q", end, r.ID)
		}
		end++
		return true
	})
	if err == nil && end != int(stats.Published) {
		t.Fatalf("the records end at %d, but %d were stored", end, stats.Published)
	}
	return first, end, err
}
