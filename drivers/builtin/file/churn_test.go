package file

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

// fate is what a crash may do to a record. One that is not listed may be there or not.
type fate bool

const (
	mustStay fate = true
	mustGo   fate = false
)

// churn publishes to a topic, with delays, and acks out of order. Between its
// rounds the store releases, trims, flushes, compacts and rewrites blob files.
func churn(t *testing.T, disk vfs.FS, note func(change func(map[string]fate))) {
	const rounds, each = 6, 10
	random := rand.New(rand.NewPCG(5, 6))
	c := openOn(t, disk)
	c.Create(billing)
	unacked := 0
	for round := range rounds {
		records := bt.Records(round*each, each, round%2, 1500)
		for _, r := range records[:2] {
			r.Due = time.Now().Add(time.Second).UnixMilli()
		}
		for _, r := range records {
			c.Put(orders, r)
			note(func(fates map[string]fate) { fates[r.ID] = mustStay })
		}
		time.Sleep(2 * time.Second)
		m := c.Join(billing)
		var acked []string
		for range unacked + each {
			if d := m.Next(); random.IntN(4) > 0 {
				note(func(fates map[string]fate) { delete(fates, d.ID) })
				d.Ack()
				acked = append(acked, d.ID)
			}
		}
		m.Leave()
		unacked += each - len(acked)
		note(func(fates map[string]fate) {
			for _, id := range acked {
				fates[id] = mustGo
			}
		})
		time.Sleep(retention / 2)
	}
	bt.Must(t, c.Shut())
}

func TestPowerLossWhileTheStoreTidiesUp(t *testing.T) {
	type crash struct {
		disk  vfs.FS
		fates map[string]fate
	}
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      sync.Mutex
			fates   = map[string]fate{}
			crashes []crash
		)
		disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(7, 8))
		churn(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			if changesDisk(op) && len(fates) > 0 && random.IntN(25) == 0 {
				kept := []int{0, 50, 100}[random.IntN(3)]
				crashes = append(crashes, crash{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), maps.Clone(fates)})
			}
			return nil
		})), func(change func(map[string]fate)) {
			mu.Lock()
			defer mu.Unlock()
			change(fates)
		})
		if len(crashes) < 10 {
			t.Fatalf("only %d crashes", len(crashes))
		}
		for i, crash := range crashes {
			c := openOn(t, crash.disk)
			time.Sleep(2 * time.Second)
			found := map[string]fate{}
			bt.Must(t, c.Peek(t.Context(), billing, bt.Spec, func(r *driver.Record) bool {
				if found[r.ID] == mustStay || !bytes.Equal(r.Body, bt.Record(r.ID, 0, 1500).Body) {
					t.Errorf("after crash %d, record %s is damaged or there twice", i, r.ID)
				}
				found[r.ID] = mustStay
				return true
			}))
			for id, want := range crash.fates {
				if found[id] != want {
					t.Errorf("after crash %d, record %s is there: %v", i, id, found[id])
				}
			}
			bt.Must(t, c.Shut())
		}
	})
}
