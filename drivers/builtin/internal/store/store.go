// Package store is what the built-in broker asks of a disk.
//
// A destination is a set of lanes: one for each shard, and a last one for
// records that have no shard. A lane is a log whose offsets count from 0.
package store

import (
	"cmp"
	"errors"

	"github.com/ferry/ferry/core/driver"
)

// ErrDamaged marks stored data that is missing or is not as it was written.
var ErrDamaged = errors.New("the store is damaged")

// Store keeps a broker's state. Read may be called concurrently with any
// method, and the rest are called one at a time.
type Store interface {
	// Load returns all but the records.
	Load() (State, error)
	// Read returns consecutive records, about as many as are wanted. They
	// include the offset, unless it is gone: then they follow it, or are none.
	// Shared says that others are likely to read the same records.
	Read(lane Lane, offset uint64, want int, shared bool) (Run, error)
	// Search returns the first offset of within whose stamp passes the test, or
	// its end. Every stamp after one that passes must pass too.
	Search(lane Lane, within Extent, passes func(Stamp) bool) (uint64, error)
	// Delayed visits delayed records in order, until visit returns false.
	Delayed(destination uint64, from Timer, visit func(Timer, *driver.Record) bool) error
	// Write makes all the changes of stage durable, or none.
	Write(stage func(Batch)) error
	// Room returns an error if the disk is too full to take more messages.
	Room() error
	// Close releases the store.
	Close() error
}

// Batch collects changes. Its errors surface in [Store.Write].
type Batch interface {
	PutDestination(Destination)
	// DeleteDestination removes its records and delayed records too.
	DeleteDestination(id uint64)
	PutGroup(Group)
	DeleteGroup(destination uint64, name string)
	PutCatalogEntry(CatalogEntry)
	DeleteCatalogEntry(namespace string, index int)
	// Append stores entries at consecutive offsets.
	Append(lane Lane, first uint64, entries []Entry)
	// Trim removes the records below gone.End, but for the sorted offsets of
	// keep. Those below gone.First are what earlier calls had to keep. It
	// reports whether anything was kept.
	Trim(lane Lane, gone Extent, keep []uint64) bool
	PutDelayed(destination uint64, at Timer, r *driver.Record)
	DeleteDelayed(destination uint64, at Timer)
	DeleteAllDelayed(destination uint64)
}

// State is what a broker holds in memory.
type State struct {
	Destinations []Destination
	Groups       []Group
	// Catalog is in order within each namespace.
	Catalog []CatalogEntry
}

// Destination is a queue or a topic.
type Destination struct {
	ID              uint64
	Namespace, Name string
	Kind            driver.Kind
	Shared          bool
	Totals
	Lanes []Extent
}

// Totals are the running figures of a destination.
type Totals struct {
	Published uint64
	// Head is the stamp of the next record, but for the passing of time.
	Head Stamp
	// Delayed counts the records that are held back; NextTimer is the first.
	Delayed   uint64
	NextTimer Timer
}

// Extent is the offsets from First up to, but not including, End.
type Extent struct{ First, End uint64 }

// Lane names one log.
type Lane struct {
	Destination uint64
	Index       int
}

// Stamp says when a record joined its destination. Neither part ever decreases.
type Stamp struct {
	// Time is in Unix nanoseconds.
	Time int64
	// Position is the bytes that had joined before, over all lanes.
	Position uint64
}

// Entry is a record in a lane.
type Entry struct {
	Record *driver.Record
	Size   int
	Stamp
}

// Run is records at consecutive offsets.
type Run struct {
	First   uint64
	Records []*driver.Record
}

// At returns the record at an offset, or nil.
func (r Run) At(offset uint64) *driver.Record {
	if offset < r.First || offset-r.First >= uint64(len(r.Records)) {
		return nil
	}
	return r.Records[offset-r.First]
}

// Timer orders delayed records: by due time, and then as they were published.
type Timer struct {
	// Due is in Unix milliseconds, and positive.
	Due      int64
	Sequence uint64
}

// Compare orders timers as [cmp.Compare] does numbers.
func (t Timer) Compare(u Timer) int {
	return cmp.Or(cmp.Compare(t.Due, u.Due), cmp.Compare(t.Sequence, u.Sequence))
}

// Group is a group's place in each lane. A queue has one group, with no name.
type Group struct {
	Destination uint64
	Name        string
	Cursors     []Cursor
}

// Cursor says that all below Next is acked, but for the sorted offsets of Unacked.
type Cursor struct {
	Next    uint64
	Unacked []uint64
}

// CatalogEntry is one entry of a namespace's catalog.
type CatalogEntry struct {
	Namespace string
	Index     int
	Data      []byte
}
