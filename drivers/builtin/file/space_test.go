package file

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

// tableBytes leaves out Pebble's logs, which it keeps a few of for reuse.
func tableBytes(t *testing.T, disk vfs.FS) (total int64) {
	dir := disk.PathJoin(storeDir, dbName)
	names, err := disk.List(dir)
	bt.Must(t, err)
	for _, name := range names {
		if info, err := disk.Stat(disk.PathJoin(dir, name)); err == nil && (strings.HasSuffix(name, ".sst") || strings.HasSuffix(name, ".blob")) {
			total += info.Size()
		}
	}
	return total
}

func mustTake(t *testing.T, disk vfs.FS, least, most int64) {
	t.Helper()
	if got := tableBytes(t, disk); got < least || got > most {
		t.Fatalf("the tables take %d bytes, want %d to %d", got, least, most)
	}
}

func TestSpaceComesBackAroundAStuckRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, size = 1000, 10_000
		disk := vfs.NewMem()
		c := openOn(t, disk)
		c.Create(jobs)
		c.Put(jobs, bt.Records(0, count, 0, size)...)
		time.Sleep(2 * retention)
		mustTake(t, disk, count*size, 2*count*size)

		m := c.Join(jobs)
		for i := range count {
			if d := m.Next(); i != 7 {
				d.Ack()
			}
		}
		time.Sleep(time.Minute)
		mustTake(t, disk, size, count*size/10)
		m.Leave()
		bt.Must(t, c.Shut())

		c = openOn(t, disk)
		c.Join(jobs).Expect("7")
	})
}

func TestATopicIsStoredOnceAndThenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, size = 200, 10_000
		disk := vfs.NewMem()
		c := openOn(t, disk)
		var groups []driver.Source
		for i := range 1000 {
			groups = append(groups, bt.Group("orders", fmt.Sprint(i)))
		}
		c.Create(groups...)
		c.Put(orders, bt.Records(0, count, 0, size)...)
		bt.Must(t, c.Shut())
		mustTake(t, disk, count*size, count*size*11/10)

		c = openOn(t, disk)
		for _, g := range groups {
			bt.Must(t, c.Purge(t.Context(), g, bt.Spec))
		}
		time.Sleep(retention - time.Minute)
		mustTake(t, disk, count*size, 2*count*size)
		time.Sleep(3 * time.Minute)
		mustTake(t, disk, 0, count*size/10)
	})
}
