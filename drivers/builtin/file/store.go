package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry/ferry/drivers/builtin/internal/codec"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

const (
	// mostReserve is the free space that publishers must leave, since freeing
	// space takes some. A small disk gives a quarter of its size.
	mostReserve = 256 << 20
	// Free space is measured again after this long, or this many bytes.
	roomInterval = 100 * time.Millisecond
	roomBytes    = 1 << 20
)

var errStoreClosed = errors.New("the store is closed")

// pebbleStore is a [store.Store]. Its first fault blows the fuse and is final.
type pebbleStore struct {
	folder folder
	fuse   *fuse
	logger *slog.Logger
	lock   io.Closer

	// inUse is held for reading around every use of db.
	inUse sync.RWMutex
	db    *pebble.DB

	shared sharedChunks

	witness   vfs.File
	seal      seal
	checksums map[string]uint32
	scratch   []byte

	roomUntil  time.Time
	roomToUse  int
	stopWatch  func() bool
	watchEnded chan struct{}
}

func openStore(disk vfs.FS, dir string, logger *slog.Logger) (*pebbleStore, error) {
	s := &pebbleStore{folder: folder{disk, dir}, fuse: newFuse(disk), logger: logger, watchEnded: make(chan struct{})}
	var err error
	if s.lock, err = s.folder.claim(); err != nil {
		return nil, err
	}
	if err := s.guard(s.open); err != nil {
		s.release()
		return nil, err
	}
	// Left running after a fault, Pebble would retry its background work for ever.
	s.stopWatch = context.AfterFunc(s.fuse.intact, func() {
		defer close(s.watchEnded)
		logger.Error("ferry: the store has failed", "folder", dir, "error", s.fuse.err())
		s.closeDB()
	})
	return s, nil
}

func (s *pebbleStore) open() error {
	witnessed, exists, err := s.folder.readWitness()
	if err != nil {
		return err
	}
	if exists {
		// Opening to write would delete a damaged log, and what could be saved from it.
		if err := s.openDB(true, witnessed); err != nil {
			return err
		}
		if err := s.checkBlobFiles(); err != nil {
			return err
		}
		s.closeDB()
	}
	if err := s.openDB(false, witnessed); err != nil {
		return err
	}
	if err := s.fuse.err(); err != nil {
		return err
	}
	if !exists {
		if err := s.folder.write(witnessName, encodeWitness(s.seal.commit)); err != nil {
			return err
		}
	}
	s.witness, err = s.fuse.OpenReadWrite(s.folder.path(witnessName), vfs.WriteCategoryUnspecified)
	return err
}

func (s *pebbleStore) openDB(readOnly bool, witnessed uint64) (err error) {
	options := s.pebbleOptions()
	options.ReadOnly = readOnly
	if s.db, err = pebble.Open(s.folder.path(dbName), options); err != nil {
		if isSystemError(err) {
			return err
		}
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	value, closer, err := s.db.Get(sealKey)
	if err == nil {
		d := newDecoder(value)
		s.seal = seal{commit: d.Number(), digest: uint32(d.Number())}
		err = cmp.Or(d.finish("seal"), closer.Close())
	}
	if err != nil && !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	if s.seal.commit < witnessed {
		return fmt.Errorf("%w: it confirmed %d commits, and holds only %d", ErrDamaged, witnessed, s.seal.commit)
	}
	return nil
}

// guard runs work, and blows the fuse if it fails or panics.
func (s *pebbleStore) guard(work func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%w: Pebble gave up: %v", ErrDamaged, v)
		}
		if pebble.IsCorruptionError(err) && !errors.Is(err, ErrDamaged) {
			err = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if err != nil {
			s.fuse.blow(err)
		}
		err = s.fuse.err()
	}()
	return work()
}

// use is guard for work that needs db.
func (s *pebbleStore) use(work func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.db == nil || s.fuse.err() != nil {
		return cmp.Or(s.fuse.err(), errStoreClosed)
	}
	return s.guard(work)
}

func (s *pebbleStore) Load() (state store.State, err error) {
	s.checksums = map[string]uint32{}
	var digest uint32
	err = s.scan(nil, sealKey, func(key, value []byte) (bool, error) {
		checksum := crc32.Checksum(value, castagnoli)
		s.checksums[string(key)] = checksum
		digest ^= checksum
		switch key[0] {
		case catalogTag:
			return true, decodeInto(&state.Catalog, decodeCatalogEntry, value)
		case destinationTag:
			return true, decodeInto(&state.Destinations, decodeDestination, value)
		case groupTag:
			return true, decodeInto(&state.Groups, decodeGroup, value)
		}
		return false, fmt.Errorf("%w: it holds a key of no known kind", ErrDamaged)
	})
	if err == nil && digest != s.seal.digest {
		err = fmt.Errorf("%w: its destinations and groups are not those of its last commit", ErrDamaged)
	}
	return state, err
}

func decodeInto[T any](all *[]T, decode func([]byte) (T, error), value []byte) error {
	v, err := decode(value)
	*all = append(*all, v)
	return err
}

func (s *pebbleStore) Write(stage func(store.Batch)) error {
	return s.use(func() error {
		b := &batch{store: s, changes: s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(keptBytes))}
		defer b.changes.Close()
		stage(b)
		if b.err != nil || b.changes.Empty() {
			return b.err
		}
		s.seal.commit++
		b.set(sealKey, codec.AppendNumbers(s.scratch[:0], s.seal.commit, uint64(s.seal.digest)))
		s.roomToUse -= b.changes.Len()
		if err := b.changes.Commit(pebble.Sync); err != nil {
			return err
		}
		_, err := s.witness.WriteAt(encodeWitness(s.seal.commit), 0)
		return err
	})
}

func (s *pebbleStore) Room() error {
	if s.roomToUse > 0 && time.Now().Before(s.roomUntil) {
		return nil
	}
	// A file system that gives no figures fails a write instead.
	if usage, err := s.folder.disk.GetDiskUsage(s.folder.dir); err == nil {
		if reserve := min(mostReserve, usage.TotalBytes/4); usage.AvailBytes < reserve {
			return fmt.Errorf("%w: %q has %d MiB free, and the last %d MiB are kept for consumers",
				ErrDiskFull, s.folder.dir, usage.AvailBytes>>20, reserve>>20)
		}
	}
	s.roomUntil, s.roomToUse = time.Now().Add(roomInterval), roomBytes
	return nil
}

func (s *pebbleStore) Close() error {
	if !s.stopWatch() {
		<-s.watchEnded
	}
	// With an empty log, the next start has nothing to replay.
	_ = s.use(func() error { return cmp.Or(s.db.Flush(), s.witness.Sync()) })
	s.release()
	return s.fuse.err()
}

// release closes all that is open. Errors end up in the fuse.
func (s *pebbleStore) release() {
	s.closeDB()
	if s.witness != nil {
		_ = s.witness.Close()
	}
	_ = s.guard(s.lock.Close)
}

func (s *pebbleStore) closeDB() {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.db != nil {
		_ = s.guard(s.db.Close)
		s.db = nil
	}
}
