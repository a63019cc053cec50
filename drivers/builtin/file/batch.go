package file

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/codec"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// chunkBytes bounds the records of one value, unless there is only one. Larger
// chunks are faster, but one unacked record keeps its whole chunk.
const chunkBytes = 32 << 10

// keptBytes bounds the buffers that one commit leaves for the next.
const keptBytes = 2 << 20

// batch is a [store.Batch].
type batch struct {
	store   *pebbleStore
	changes *pebble.Batch
	err     error
}

func (b *batch) note(err error) { b.err = cmp.Or(b.err, err) }

// buffer returns room for the value of the next set.
func (b *batch) buffer() []byte { return b.store.scratch[:0] }

func (b *batch) set(key, value []byte) {
	b.note(b.changes.Set(key, value, nil))
	if cap(value) <= keptBytes {
		b.store.scratch = value
	}
}

func (b *batch) deleteRange(start, end []byte) { b.note(b.changes.DeleteRange(start, end, nil)) }

func (b *batch) setState(key, value []byte) {
	s, checksum := b.store, crc32.Checksum(value, castagnoli)
	s.seal.digest ^= s.checksums[string(key)] ^ checksum
	s.checksums[string(key)] = checksum
	b.set(key, value)
}

func (b *batch) deleteState(key []byte) {
	s := b.store
	s.seal.digest ^= s.checksums[string(key)]
	delete(s.checksums, string(key))
	b.note(b.changes.Delete(key, nil))
}

func (b *batch) PutDestination(d store.Destination) {
	b.setState(keyOf(destinationTag, d.ID), appendDestination(b.buffer(), d))
}

func (b *batch) DeleteDestination(id uint64) {
	b.deleteState(keyOf(destinationTag, id))
	b.deleteRange(chunkKey(store.Lane{Destination: id}, 0), chunkKey(store.Lane{Destination: id, Index: math.MaxUint16}, 0))
	b.DeleteAllDelayed(id)
}

func (b *batch) PutGroup(g store.Group) {
	b.setState(groupKey(g.Destination, g.Name), appendGroup(b.buffer(), g))
}

func (b *batch) DeleteGroup(destination uint64, name string) {
	b.deleteState(groupKey(destination, name))
}

func (b *batch) PutCatalogEntry(e store.CatalogEntry) {
	b.setState(catalogKey(e.Namespace, e.Index), appendCatalogEntry(b.buffer(), e))
}

func (b *batch) DeleteCatalogEntry(namespace string, index int) {
	b.deleteState(catalogKey(namespace, index))
}

func (b *batch) Append(lane store.Lane, first uint64, entries []store.Entry) {
	for len(entries) > 0 {
		n, bytes := 1, entries[0].Size
		for ; n < len(entries) && bytes+entries[n].Size <= chunkBytes; n++ {
			bytes += entries[n].Size
		}
		first += uint64(n)
		b.set(chunkKey(lane, first-1), appendChunk(b.buffer(), entries[:n]))
		entries = entries[n:]
	}
}

// Trim deletes by range only what no earlier call covered, because tombstones
// that overlap cost Pebble time in proportion to the square of their number.
func (b *batch) Trim(lane store.Lane, gone store.Extent, keep []uint64) (kept bool) {
	b.note(b.store.iterate(chunkKey(lane, 0), chunkKey(lane, gone.End), func(it *pebble.Iterator) error {
		for it.First(); it.Valid() && lastNumber(it.Key()) < gone.First; it.Next() {
			chunk, _, err := chunkAt(it)
			if err != nil {
				return err
			}
			if i, _ := slices.BinarySearch(keep, chunk.First); i < len(keep) && keep[i] < chunk.End {
				kept = true
			} else {
				b.note(b.changes.Delete(it.Key(), nil))
			}
		}
		from := gone.First
		// passed is the end of the last chunk that was looked up.
		var passed uint64
		for _, offset := range keep {
			if offset < passed {
				continue
			}
			if it.Error() != nil || !it.SeekGE(chunkKey(lane, offset)) {
				break
			}
			last := lastNumber(it.Key())
			if passed, kept = last+1, true; last > from {
				b.deleteRange(chunkKey(lane, from), chunkKey(lane, last))
			}
			from = max(from, passed)
		}
		if from < gone.End {
			b.deleteRange(chunkKey(lane, from), chunkKey(lane, gone.End))
		}
		return nil
	}))
	return kept
}

func (b *batch) PutDelayed(destination uint64, at store.Timer, r *driver.Record) {
	b.set(delayedKey(destination, at), codec.AppendRecord(b.buffer(), r))
}

func (b *batch) DeleteDelayed(destination uint64, at store.Timer) {
	b.note(b.changes.Delete(delayedKey(destination, at), nil))
}

func (b *batch) DeleteAllDelayed(destination uint64) {
	b.deleteRange(delayedKey(destination, store.Timer{}), delayedKey(destination, lastTimer))
}
