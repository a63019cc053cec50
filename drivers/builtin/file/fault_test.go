package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

// progress is what a workload has been told is durable.
type progress struct{ sent, acked int }

// work opens a store a few times, and sends and consumes, until its first error.
func work(t *testing.T, disk vfs.FS, report func(progress)) error {
	var p progress
	session := func(c *bt.Client) error {
		if _, err := c.Declare(t.Context(), jobs, bt.Spec); err != nil {
			return err
		}
		for range 4 {
			if err := c.Send(t.Context(), jobs.Destination, bt.Spec, bt.Records(p.sent, 5, 0, 3000)); err != nil {
				return err
			}
			p.sent += 5
			report(p)
		}
		m := c.Join(jobs)
		for range 12 {
			select {
			case d := <-m.Deliveries:
				d.Ack()
			case <-m.Done:
				return m.Err
			}
		}
		if err := m.TryLeave(); err != nil {
			return err
		}
		p.acked += 12
		report(p)
		return nil
	}
	for range 2 {
		d, err := dialOn(disk)
		if err != nil {
			return err
		}
		c := bt.Wrap(t, d)
		if err := errors.Join(session(c), c.Shut()); err != nil {
			return err
		}
	}
	return nil
}

// mustHold checks that a store opens, has all that was confirmed, and works.
func mustHold(t *testing.T, disk vfs.FS, p progress) {
	t.Helper()
	c := openOn(t, disk)
	if p.sent == 0 {
		c.Create(jobs)
	}
	first, end, err := span(t, c, jobs)
	bt.Must(t, err)
	if first < p.acked || first > p.acked+12 || end < p.sent {
		t.Fatalf("the store holds %d up to %d, after %+v", first, end, p)
	}
	c.Put(jobs, bt.Record("more", 0, 0))
	bt.Must(t, c.Shut())
}

func changesDisk(op errorfs.Op) bool { return op.Kind.ReadOrWrite() == errorfs.OpIsWrite }

func TestPowerLoss(t *testing.T) {
	t.Parallel()
	type crash struct {
		disk vfs.FS
		progress
	}
	var (
		mu      sync.Mutex
		now     progress
		crashes []crash
	)
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	cut := func() {
		kept := []int{0, 50, 100}[random.IntN(3)]
		crashes = append(crashes, crash{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), now})
	}
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if changesDisk(op) && random.IntN(3) == 0 {
			cut()
		}
		// Files are not yet durable here, and each may or may not survive.
		if op.Kind == errorfs.OpFileSync && op.Path == storeDir+"/"+dbName {
			for range 4 {
				cut()
			}
		}
		return nil
	}))
	bt.Must(t, work(t, watched, func(p progress) {
		mu.Lock()
		defer mu.Unlock()
		now = p
		cut()
	}))
	for i, c := range crashes {
		t.Run(fmt.Sprint(i), func(t *testing.T) { mustHold(t, c.disk, c.progress) })
	}
}

func TestFailingDisk(t *testing.T) {
	t.Parallel()
	syncs := []errorfs.OpKind{errorfs.OpFileSync, errorfs.OpFileSyncData}
	for _, fault := range []struct {
		name   string
		err    syscall.Errno
		hits   func(errorfs.Op) bool
		stride int64
		lasts  bool
	}{
		{"full", syscall.ENOSPC, changesDisk, 7, true},
		{"one fsync", syscall.EIO, func(op errorfs.Op) bool { return slices.Contains(syncs, op.Kind) }, 2, false},
	} {
		for at, reached := int64(1), true; reached; at += fault.stride {
			reached = false
			t.Run(fmt.Sprint(fault.name, " at ", at), func(t *testing.T) {
				disk := vfs.NewCrashableMem()
				var count atomic.Int64
				failing := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
					if !fault.hits(op) || op.Kind == errorfs.OpFileClose || op.Kind == errorfs.OpLock {
						return nil
					}
					if n := count.Add(1); n == at || n > at && fault.lasts {
						return fault.err
					}
					return nil
				}))
				var confirmed progress
				err := work(t, failing, func(p progress) { confirmed = p })
				if reached = count.Load() >= at; err != nil || reached && !fault.lasts {
					mustFail(t, err, fault.err, "")
				}
				// A failed fsync may have dropped all that it was to save.
				mustHold(t, disk.CrashClone(vfs.CrashCloneCfg{}), confirmed)
				mustHold(t, disk, confirmed)
			})
		}
	}
}

func TestAFaultInTheBackgroundStopsTheBroker(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{".sst", ".blob", "MANIFEST"} {
		disk, armed := vfs.NewMem(), atomic.Bool{}
		c := openOn(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if armed.Load() && op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, victim) {
				return syscall.ENOSPC
			}
			return nil
		})))
		c.Create(jobs, orders)
		member, live := c.Join(jobs), c.Join(orders)
		armed.Store(true)
		sent := 0
		for c.Send(t.Context(), jobs.Destination, bt.Spec, bt.Records(sent, 1, 0, 200_000)) == nil {
			sent++
		}
		for _, m := range []*bt.Member{member, live} {
			bt.Await(t, m.Done, "the member to fail")
			mustFail(t, m.Err, syscall.ENOSPC, "stopped")
		}
		mustFail(t, c.Ping(t.Context()), driver.ErrRefused, "no space left")
		mustFail(t, c.Shut(), syscall.ENOSPC, "")
		mustHold(t, disk, progress{sent: sent})
	}
}

func TestAFailedReadStopsTheBrokerAndLosesNothing(t *testing.T) {
	disk := vfs.NewMem()
	c := openOn(t, disk)
	c.Create(jobs)
	c.Put(jobs, bt.Records(0, 5, 0, 3000)...)
	bt.Must(t, c.Shut())

	c = openOn(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".blob") {
			return syscall.EIO
		}
		return nil
	})))
	m := c.Join(jobs)
	bt.Await(t, m.Done, "the member to fail")
	mustFail(t, m.Err, syscall.EIO, "stopped")
	mustFail(t, c.Shut(), syscall.EIO, "")
	mustHold(t, disk, progress{sent: 5})
}

// gauged is a disk of 1 GiB whose free space the test sets.
type gauged struct {
	vfs.FS
	free atomic.Uint64
}

func (g *gauged) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: g.free.Load(), TotalBytes: 1 << 30}, nil
}

func TestANearlyFullDiskRefusesPublishersOnly(t *testing.T) {
	disk := &gauged{FS: vfs.NewMem()}
	disk.free.Store(1 << 30)
	c := openOn(t, disk)
	c.Create(jobs)
	c.Put(jobs, bt.Record("stored", 0, roomBytes))
	disk.free.Store(1 << 20)
	err := c.Send(t.Context(), jobs.Destination, bt.Spec, bt.Records(0, 1, 0, 0))
	mustFail(t, err, ErrDiskFull, "1 MiB free")
	mustFail(t, err, driver.ErrRefused, "")
	bt.Must(t, c.Send(t.Context(), jobs.Destination, driver.Spec{Owner: orders.Destination}, []*driver.Record{{ID: "retry"}}))
	m := c.Join(jobs)
	m.Expect("stored retry")
	disk.free.Store(1 << 30)
	c.Put(jobs, bt.Record("again", 0, 0))
	m.Expect("again")
}

func TestSendsShareAnFsyncAndWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held atomic.Bool
		var syncs atomic.Int32
		gate := make(chan struct{})
		c := openOn(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if held.Load() && strings.HasSuffix(op.Path, ".log") && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) {
				syncs.Add(1)
				<-gate
			}
			return nil
		})))
		queues := []driver.Source{jobs}
		for i := range 20 {
			queues = append(queues, bt.Queue(fmt.Sprint(i)))
		}
		c.Create(queues...)
		m := c.Join(jobs)
		held.Store(true)

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err := c.Send(ctx, jobs.Destination, bt.Spec, bt.Records(0, 1, 0, 0))
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, driver.ErrNotSent) {
			t.Errorf("a send on a stalled disk gave %v", err)
		}
		sent := make(chan error, len(queues))
		for _, q := range queues {
			go func() { sent <- c.Send(t.Context(), q.Destination, bt.Spec, bt.Records(1, 1, 0, 0)) }()
		}
		synctest.Wait()
		select {
		case err := <-sent:
			t.Errorf("a send returned %v before the fsync", err)
			sent <- err
		case <-m.Deliveries:
			t.Error("delivered before the fsync")
		default:
		}
		close(gate)
		for range queues {
			bt.Must(t, <-sent)
		}
		if n := syncs.Load(); n != 2 {
			t.Errorf("%d fsyncs, want one for the first send and one for the rest", n)
		}
		m.Expect("0 1")
	})
}

func TestFlippedBytes(t *testing.T) {
	t.Parallel()
	// Some records are in a table, some in a blob file and some in the log, as after kill -9.
	const sent = 60
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(3, 4))
	var c *bt.Client
	for i := 0; i < sent; i += 3 {
		if i%(sent/2) == 0 {
			if c != nil {
				bt.Must(t, c.Shut())
			}
			c = openOn(t, disk)
			c.Create(jobs)
		}
		c.Put(jobs, bt.Records(i, 3, 0, 50+i%2*500)...)
	}
	everything := vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: random}
	killed := disk.CrashClone(everything)

	names, err := killed.List(storeDir + "/" + dbName)
	bt.Must(t, err)
	slices.Sort(names)
	refused := 0
	for _, name := range append(names, "../"+witnessName, "../"+formatName) {
		path := killed.PathJoin(storeDir, dbName, name)
		info, err := killed.Stat(path)
		bt.Must(t, err)
		for range min(info.Size(), 12) {
			damaged, at := killed.CrashClone(everything), random.Int64N(info.Size())
			t.Run(fmt.Sprint(name, " at ", at), func(t *testing.T) {
				flip(t, damaged, path, at)
				// The second time shows that a refusal does not hide the damage.
				for range 2 {
					if err := checkAll(t, damaged, sent); err != nil {
						mustFail(t, err, ErrDamaged, "")
						refused++
					}
				}
			})
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func checkAll(t *testing.T, disk vfs.FS, sent int) error {
	d, err := dialOn(disk)
	if err != nil {
		return err
	}
	c := bt.Wrap(t, d)
	first, end, err := span(t, c, jobs)
	if err == nil && (first != 0 || end != sent) {
		t.Fatalf("the store holds %d up to %d of %d records, and reports nothing", first, end, sent)
	}
	return errors.Join(err, c.Shut())
}

func flip(t *testing.T, disk vfs.FS, path string, at int64) {
	f, err := disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	bt.Must(t, err)
	b := make([]byte, 1)
	if _, err := f.ReadAt(b, at); !errors.Is(err, io.EOF) {
		bt.Must(t, err)
	}
	_, err = f.WriteAt([]byte{^b[0]}, at)
	bt.Must(t, errors.Join(err, f.Close()))
}
