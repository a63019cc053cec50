package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const memTableBytes = 8 << 20

func (s *pebbleStore) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		FS:     s.fuse,
		Logger: pebbleLogger{s.logger, s.fuse},
		// Part of format 1: a later Pebble must not upgrade the files unasked.
		FormatMajorVersion: pebble.FormatValueSeparation,

		// Memory is mostly these: the cache, and up to three memtables.
		CacheSize:                   32 << 20,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: 3,
		MaxOpenFiles:                256,
		// Lanes are read once and in order, so compaction is for space alone, and
		// must not hold publishers up.
		L0StopWritesThreshold: 1000,
		// Without it, an idle broker would never give consumed space back.
		FlushDelayDeleteRange: 5 * time.Second,

		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				s.fuse.blow(fmt.Errorf("%w: %s: %w", ErrDamaged, info.Path, info.Details))
			},
			BackgroundError: func(err error) {
				switch {
				case errors.Is(err, pebble.ErrCancelledCompaction), errors.Is(err, pebble.ErrClosed):
				case pebble.IsCorruptionError(err):
					s.fuse.blow(fmt.Errorf("%w: %w", ErrDamaged, err))
				default:
					s.fuse.blow(fmt.Errorf("background work failed: %w", err))
				}
			},
		},
	}
	options.Levels[0].BlockSize = chunkBytes / 2
	options.Experimental.ReadSamplingMultiplier = -1
	// Each flush makes one file of chunks. Compressing them would cost a tenth of a publish.
	options.TargetFileSizes[0] = memTableBytes
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Experimental.SpanPolicyFunc = spanPolicy
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy { return separation }
	return options
}

// separation puts chunks in blob files, so that compactions move only their
// keys. A blob file goes when its last chunk does, and is rewritten only when
// more than half of all their bytes are garbage.
var separation = pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 1 << 10, MaxBlobReferenceDepth: 1000, TargetGarbageRatio: 0.5}

// spanPolicy gives the state, the chunks and the delayed records tables of
// their own. Every commit changes the state, which would make all tables overlap.
func spanPolicy(key []byte) (policy pebble.SpanPolicy, end []byte, _ error) {
	switch {
	case len(key) == 0 || key[0] < chunkTag:
		return pebble.SpanPolicy{ValueStoragePolicy: pebble.ValueStorageLowReadLatency}, []byte{chunkTag}, nil
	case key[0] < delayedTag:
		return policy, []byte{delayedTag}, nil
	}
	return policy, nil, nil
}

// checkBlobFiles does for blob files what Pebble does for tables when it opens.
func (s *pebbleStore) checkBlobFiles() error {
	for blob := range s.db.DebugCurrentVersion().BlobFiles.All() {
		name := s.fuse.PathJoin(dbName, blob.Physical.FileNum.String()+".blob")
		info, err := s.fuse.Stat(s.folder.path(name))
		if isSystemError(err) {
			return err
		}
		if err != nil || uint64(info.Size()) != blob.Physical.Size {
			return fmt.Errorf("%w: %s is missing, or does not have its %d bytes", ErrDamaged, name, blob.Physical.Size)
		}
	}
	return nil
}

// isSystemError tells trouble with the machine from trouble with the files.
func isSystemError(err error) bool {
	_, system := errors.AsType[syscall.Errno](err)
	return system && !errors.Is(err, fs.ErrNotExist)
}

type pebbleLogger struct {
	logger *slog.Logger
	fuse   *fuse
}

func (l pebbleLogger) Infof(format string, args ...any) {
	if l.logger.Enabled(context.Background(), slog.LevelDebug) {
		l.logger.Debug("ferry: pebble", "detail", fmt.Sprintf(format, args...))
	}
}

func (l pebbleLogger) Errorf(format string, args ...any) { l.Infof(format, args...) }

// Fatalf can return, because whatever Pebble does next no longer reaches the disk.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.fuse.blow(fmt.Errorf("%w: Pebble gave up: %s", ErrDamaged, fmt.Sprintf(format, args...)))
}
