package file

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fuse is a file system that stops changing at the store's first fault.
//
// Pebble answers a failed write to its log or manifest by ending the process,
// from goroutines of its own. So it is never told: from then on its writes go
// nowhere and seem to succeed, which leaves the files as a crash would have.
// The store checks the fuse before it confirms anything.
type fuse struct {
	vfs.FS
	// intact ends with the first fault.
	intact context.Context
	blow   context.CancelCauseFunc
}

func newFuse(disk vfs.FS) *fuse {
	f := &fuse{FS: disk}
	f.intact, f.blow = context.WithCancelCause(context.Background())
	return f
}

func (f *fuse) err() error {
	if f.intact.Err() == nil {
		return nil
	}
	return context.Cause(f.intact)
}

// change makes a change unless the fuse has blown, and blows it if that fails.
func (f *fuse) change(do func() error) {
	if f.err() != nil {
		return
	}
	if err := do(); err != nil {
		f.blow(fmt.Errorf("a write to the disk failed: %w", err))
	}
}

func (f *fuse) openForWrite(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	f.change(func() error {
		opened, err := open()
		if err == nil {
			file = opened
		}
		return err
	})
	if file == nil {
		var err error
		if file, err = vfs.NewMem().Create("void", vfs.WriteCategoryUnspecified); err != nil {
			return nil, err
		}
	}
	return &fusedFile{file, f}, nil
}

func (f *fuse) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.openForWrite(func() (vfs.File, error) { return f.FS.Create(name, category) })
	// Pebble creates a manifest, creates the marker that names it and removes the
	// old marker before it syncs the folder. A power cut may keep any one of those.
	if base := f.PathBase(name); strings.HasPrefix(base, "MANIFEST-") || strings.HasPrefix(base, "marker.") {
		f.change(func() error { return syncFolder(f.FS, f.PathDir(name)) })
	}
	return file, err
}

func (f *fuse) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return f.openForWrite(func() (vfs.File, error) { return f.FS.OpenReadWrite(name, category, opts...) })
}

func (f *fuse) ReuseForWrite(oldname, newname string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.openForWrite(func() (vfs.File, error) { return f.FS.ReuseForWrite(oldname, newname, category) })
}

func (f *fuse) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &fusedFile{dir, f}, nil
}

func (f *fuse) Link(oldname, newname string) error {
	f.change(func() error { return f.FS.Link(oldname, newname) })
	return nil
}

func (f *fuse) Rename(oldname, newname string) error {
	f.change(func() error { return f.FS.Rename(oldname, newname) })
	return nil
}

// Remove passes errors on, since Pebble copes with them.
func (f *fuse) Remove(name string) error {
	if f.intact.Err() != nil {
		return nil //nolint:nilerr // After a fault, changes only seem to succeed.
	}
	return f.FS.Remove(name)
}

func (f *fuse) RemoveAll(name string) error {
	f.change(func() error { return f.FS.RemoveAll(name) })
	return nil
}

func (f *fuse) Unwrap() vfs.FS { return f.FS }

type fusedFile struct {
	vfs.File
	fuse *fuse
}

func (f *fusedFile) Write(p []byte) (int, error) {
	f.fuse.change(func() error {
		_, err := f.File.Write(p)
		return err
	})
	return len(p), nil
}

func (f *fusedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.fuse.change(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
	return len(p), nil
}

func (f *fusedFile) Sync() error {
	f.fuse.change(f.File.Sync)
	return nil
}

func (f *fusedFile) SyncData() error {
	f.fuse.change(f.File.SyncData)
	return nil
}

func (f *fusedFile) SyncTo(length int64) (fullSync bool, _ error) {
	f.fuse.change(func() (err error) {
		fullSync, err = f.File.SyncTo(length)
		return err
	})
	return fullSync, nil
}

func (f *fusedFile) Close() error {
	err := f.File.Close()
	f.fuse.change(func() error { return err })
	return nil
}
