package file

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// readBytes is the size at which one read takes no further chunk.
const readBytes = 256 << 10

// iterate lends work an iterator over the keys from lower up to upper.
func (s *pebbleStore) iterate(lower, upper []byte, work func(*pebble.Iterator) error) (err error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(it.Close(), err) }()
	return work(it)
}

// scan visits the keys from lower up to upper. What it shows is valid for one visit.
func (s *pebbleStore) scan(lower, upper []byte, visit func(key, value []byte) (more bool, err error)) error {
	return s.use(func() error {
		return s.iterate(lower, upper, func(it *pebble.Iterator) error {
			for it.First(); it.Valid(); it.Next() {
				value, err := it.ValueAndErr()
				if err != nil {
					return err
				}
				if more, err := visit(it.Key(), value); err != nil || !more {
					return err
				}
			}
			return nil
		})
	})
}

// describeChunk returns the offsets and the stamp of a chunk.
func describeChunk(key, value []byte) (store.Extent, store.Stamp, error) {
	d := newDecoder(value)
	count, stamp := d.chunkHeader()
	end := lastNumber(key) + 1
	if d.Broken || uint64(count) > end {
		return store.Extent{}, stamp, fmt.Errorf("%w: a chunk of messages cannot be decoded", ErrDamaged)
	}
	return store.Extent{First: end - uint64(count), End: end}, stamp, nil
}

// chunkAt describes the chunk at an iterator.
func chunkAt(it *pebble.Iterator) (store.Extent, store.Stamp, error) {
	value, err := it.ValueAndErr()
	if err != nil {
		return store.Extent{}, store.Stamp{}, err
	}
	return describeChunk(it.Key(), value)
}

func (s *pebbleStore) Read(lane store.Lane, offset uint64, want int, shared bool) (store.Run, error) {
	var run store.Run
	bytes := 0
	err := s.scan(chunkKey(lane, offset), chunkKey(lane, math.MaxUint64), func(key, value []byte) (bool, error) {
		chunk, _, err := describeChunk(key, value)
		if len(run.Records) == 0 {
			run.First = chunk.First
		}
		if err != nil || chunk.First != run.First+uint64(len(run.Records)) {
			return false, err
		}
		var records []driver.Record
		if shared {
			records, err = s.shared.decode(chunkID{lane, chunk}, value)
		} else {
			records, err = decodeChunk(value)
		}
		run.Records = slices.Grow(run.Records, len(records))
		for i := range records {
			run.Records = append(run.Records, &records[i])
		}
		bytes += len(value)
		return chunk.End < offset+uint64(want) && bytes < readBytes, err
	})
	return run, err
}

func (s *pebbleStore) Search(lane store.Lane, within store.Extent, passes func(store.Stamp) bool) (uint64, error) {
	low, high := within.First, within.End
	if low == high {
		return low, nil
	}
	err := s.use(func() error {
		return s.iterate(chunkKey(lane, low), chunkKey(lane, math.MaxUint64), func(it *pebble.Iterator) error {
			// Most searches end at the first chunk, so that is tried first.
			for probe := low; low < high; probe = low + (high-low)/2 {
				if !it.SeekGE(chunkKey(lane, probe)) {
					return errLacks(probe)
				}
				chunk, stamp, err := chunkAt(it)
				switch {
				case err != nil:
					return err
				case chunk.First > probe:
					return errLacks(probe)
				case passes(stamp):
					high = max(low, chunk.First)
				default:
					low = min(high, chunk.End)
				}
			}
			return nil
		})
	})
	return low, err
}

func errLacks(offset uint64) error {
	return fmt.Errorf("%w: message %d of a lane is missing", ErrDamaged, offset)
}

func (s *pebbleStore) Delayed(destination uint64, from store.Timer, visit func(store.Timer, *driver.Record) bool) error {
	return s.scan(delayedKey(destination, from), delayedKey(destination, lastTimer), func(key, value []byte) (bool, error) {
		r, err := decodeRecord(value)
		return err == nil && visit(timerOf(key), r), err
	})
}
