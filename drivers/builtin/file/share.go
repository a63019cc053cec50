package file

import (
	"hash/maphash"
	"sync"
	"unsafe"
	"weak"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// sharedChunks lets the groups of a topic use one decoded copy of a chunk, for
// as long as any of them holds one of its records. It keeps nothing alive
// itself, and needs no invalidation, since a lane never reuses an offset.
type sharedChunks struct {
	mu   sync.Mutex
	seed maphash.Seed
	// A chunk replaces whichever has its slot.
	slots []sharedChunk
}

const sharedSlots = 8192

type chunkID struct {
	lane store.Lane
	store.Extent
}

type sharedChunk struct {
	id    chunkID
	first weak.Pointer[driver.Record]
}

// decode is [decodeChunk].
func (c *sharedChunks) decode(id chunkID, value []byte) ([]driver.Record, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slots == nil {
		c.seed, c.slots = maphash.MakeSeed(), make([]sharedChunk, sharedSlots)
	}
	slot := &c.slots[maphash.Comparable(c.seed, id)%sharedSlots]
	if slot.id == id {
		if first := slot.first.Value(); first != nil {
			// The records are one allocation, which a pointer to any of them keeps whole.
			return unsafe.Slice(first, id.End-id.First), nil
		}
	}
	records, err := decodeChunk(value)
	if err == nil {
		*slot = sharedChunk{id, weak.Make(&records[0])}
	}
	return records, err
}
