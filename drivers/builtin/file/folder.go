package file

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry/ferry/core/driver"
)

const (
	formatVersion = 1
	formatPrefix  = "ferry store format "

	formatName  = "FORMAT"
	witnessName = "WITNESS"
	lockName    = "LOCK"
	dbName      = "db"
	draftSuffix = ".new"
)

// makeFolder is MkdirAll for folders that must survive a power cut.
func makeFolder(disk vfs.FS, dir string) error {
	info, err := disk.Stat(dir)
	parent := disk.PathDir(dir)
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%q is a file, not a folder", dir)
	case !errors.Is(err, fs.ErrNotExist) || parent == dir:
		return err
	}
	if err := makeFolder(disk, parent); err != nil {
		return err
	}
	if err := disk.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncFolder(disk, parent)
}

func syncFolder(disk vfs.FS, dir string) error {
	f, err := disk.OpenDir(dir)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

// folder is a store's folder.
type folder struct {
	disk vfs.FS
	dir  string
}

func (f folder) path(name string) string { return f.disk.PathJoin(f.dir, name) }

// claim locks the folder, and marks an empty one as a store. It writes nothing
// to one that is not Ferry's.
func (f folder) claim() (io.Closer, error) {
	marked, err := f.inspect()
	if err != nil {
		return nil, err
	}
	lock, err := f.disk.Lock(f.path(lockName))
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: another process has it open; to share a broker, run `ferry serve` (%w)", driver.ErrInUse, err)
	}
	if !marked {
		if err := f.write(formatName, fmt.Appendf(nil, "%s%d\n", formatPrefix, formatVersion)); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return lock, nil
}

// inspect reports whether the folder is a store of this format, rather than empty.
func (f folder) inspect() (marked bool, err error) {
	names, err := f.disk.List(f.dir)
	if err != nil {
		return false, err
	}
	if !slices.Contains(names, formatName) {
		slices.Sort(names)
		for _, name := range names {
			// Volumes and tools leave these in folders that are meant to be empty.
			if name != lockName && name != formatName+draftSuffix && name != "lost+found" && !strings.HasPrefix(name, ".") {
				return false, fmt.Errorf("the folder is not a Ferry store: it has no %s file, and holds %q; name an empty or new folder", formatName, name)
			}
		}
		return false, nil
	}
	text, err := f.read(formatName)
	if err != nil {
		return false, err
	}
	number, ours := strings.CutPrefix(strings.TrimSpace(string(text)), formatPrefix)
	switch version, err := strconv.Atoi(number); {
	case !ours || err != nil || version < 1:
		return false, fmt.Errorf("%w, or the folder is not a Ferry store: %s names no format", ErrDamaged, formatName)
	case version > formatVersion:
		return false, fmt.Errorf("it has format %d, and this version of Ferry reads up to format %d; upgrade Ferry", version, formatVersion)
	}
	return true, nil
}

// read returns the start of a file that should be small.
func (f folder) read(name string) ([]byte, error) {
	file, err := f.disk.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, 256))
	return data, cmp.Or(err, file.Close())
}

// write creates a file durably, whole or not at all.
func (f folder) write(name string, data []byte) error {
	draft := f.path(name + draftSuffix)
	file, err := f.disk.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.disk.Rename(draft, f.path(name)); err != nil {
		return err
	}
	return syncFolder(f.disk, f.dir)
}

// The witness holds the number of the last commit. Pebble cannot tell damage at
// the end of its log from a write that a crash cut short, and drops both; the
// witness tells them apart. It is written after the commit's fsync and needs
// none of its own, since it may lag and is never ahead.

func encodeWitness(commit uint64) []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, 12), commit)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func (f folder) readWitness() (commit uint64, found bool, err error) {
	data, err := f.read(witnessName)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	if len(data) >= 8 {
		commit = binary.BigEndian.Uint64(data)
	}
	if !slices.Equal(data, encodeWitness(commit)) {
		return 0, false, fmt.Errorf("%w: %s fails its checksum", ErrDamaged, witnessName)
	}
	return commit, true, nil
}
