package file

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

var sampleDir = flag.String("write-sample", "", "write a sample of the current format to this new folder")

// writeSample made the stores in testdata, each with tables, a blob file and
// a log to replay. Never replace one: every later version must open it.
func writeSample(t *testing.T) {
	dir := t.TempDir()
	c := bt.Open(t, "file://"+dir+"?namespace=shop")
	c.Create(jobs, delayed, billing)
	bt.Must(t, c.AppendCatalog(t.Context(), []byte("entry")))
	c.Put(jobs, &fullRecord)
	c.Put(orders, bt.Records(0, 5, 1, 300)...)
	bt.Must(t, c.Shut())
	c = bt.Open(t, "file://"+dir+"?namespace=shop")
	c.Put(delayed,
		&driver.Record{ID: "far", Due: time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()},
		&driver.Record{ID: "near", Due: time.Now().Add(5 * time.Second).UnixMilli()})
	m := c.Join(billing)
	m.Expect("0")
	m.Next()
	m.Expect("2 3")
	m.Leave()
	synctest.Wait()
	bt.Must(t, os.CopyFS(*sampleDir, os.DirFS(dir)))
}

func TestStoresOfEveryFormatOpen(t *testing.T) {
	if *sampleDir != "" {
		// The bubble's clock lies in every reader's past.
		synctest.Test(t, writeSample)
	}
	for version := 1; version <= formatVersion; version++ {
		dir := t.TempDir()
		bt.Must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format", version))))
		c := bt.Open(t, "file://"+dir+"?namespace=shop&retention=2000000h")
		entries, err := c.ReadCatalog(t.Context(), -1)
		if got := fmt.Sprintf("%s %v", entries, err); got != "[entry] <nil>" {
			t.Errorf("the catalog is %s", got)
		}
		if got := c.Join(jobs).Next().Record; !reflect.DeepEqual(*got, fullRecord) {
			t.Errorf("the queue has %+v", got)
		}
		if got := c.Waiting(billing); got != "1 4" {
			t.Errorf("the group has %q unacked", got)
		}
		bt.Must(t, c.Seek(t.Context(), billing, bt.Spec, driver.Position{}))
		c.Join(billing).Expect("0 1 2 3 4")
		c.Join(delayed).Expect("near")
		if got := c.Stats(delayed).Backlog; got != 1 {
			t.Errorf("%d records are still delayed", got)
		}
	}
}

func TestFoldersThatAreRefusedStayUntouched(t *testing.T) {
	for _, c := range []struct{ name, content, words string }{
		{"notes.txt", "mine", `not a Ferry store: it has no FORMAT file, and holds "notes.txt"`},
		{formatName, "something else", "names no format"},
		{formatName, formatPrefix + "2\n", "has format 2"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, c.name)
		bt.Must(t, os.WriteFile(path, []byte(c.content), 0o600))
		_, err := bt.Dial(t.Context(), "file://"+dir)
		mustFail(t, err, nil, c.words)
		_, err = bt.Dial(t.Context(), "file://"+path)
		mustFail(t, err, nil, "not a folder")
		if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
			t.Errorf("the folder now holds %v (%v)", entries, err)
		}
	}
	_, err := bt.Dial(t.Context(), "file://")
	mustFail(t, err, driver.ErrInvalid, "name a folder")
}

func TestMissingFilesAreDamage(t *testing.T) {
	for _, pattern := range []string{"db", "db/*", "db/*.sst", "db/*.blob", "db/*.log", "db/MANIFEST*", "db/marker.manifest*"} {
		dir := t.TempDir()
		bt.Must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		bt.Must(t, err)
		if len(paths) == 0 {
			t.Fatalf("the sample has no %s", pattern)
		}
		for _, path := range paths {
			bt.Must(t, os.RemoveAll(path))
		}
		_, err = bt.Dial(t.Context(), "file://"+dir)
		mustFail(t, err, ErrDamaged, "")
	}
}

func TestEveryPathToAFolderSharesItsBroker(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	first := bt.Open(t, "file:./a%20b/bus")
	first.Create(jobs)
	bt.Must(t, os.Symlink("a b", "link"))
	m := bt.Open(t, "file://"+root+"/link/bus/").Join(jobs)
	first.Put(jobs, bt.Record("shared", 0, 0))
	bt.Must(t, first.Shut())
	m.Expect("shared")
}
