package file

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/ferry/ferry/drivers/builtin/internal/codec"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// The first bytes of the keys of format 1. Those below sealTag are the state,
// which is loaded whole.
const (
	catalogTag     = 'c'
	destinationTag = 'd'
	groupTag       = 'g'
	sealTag        = 'h'
	chunkTag       = 'm'
	delayedTag     = 't'
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	sealKey    = []byte{sealTag}
	lastTimer  = store.Timer{Due: math.MaxInt64, Sequence: math.MaxUint64}
)

func keyOf(tag byte, destination uint64) []byte {
	const longestFixedKey = 25
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, longestFixedKey), tag), destination)
}

func catalogKey(namespace string, index int) []byte {
	return binary.BigEndian.AppendUint64(codec.AppendText([]byte{catalogTag}, namespace), uint64(index))
}

func groupKey(destination uint64, name string) []byte {
	return append(keyOf(groupTag, destination), name...)
}

// chunkKey ends in the chunk's last offset, so that a seek to any offset finds
// the chunk that holds it.
func chunkKey(lane store.Lane, last uint64) []byte {
	key := binary.BigEndian.AppendUint16(keyOf(chunkTag, lane.Destination), uint16(lane.Index))
	return binary.BigEndian.AppendUint64(key, last)
}

func delayedKey(destination uint64, at store.Timer) []byte {
	key := binary.BigEndian.AppendUint64(keyOf(delayedTag, destination), uint64(at.Due))
	return binary.BigEndian.AppendUint64(key, at.Sequence)
}

// lastNumber returns the offset in a chunk's key.
func lastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func timerOf(key []byte) store.Timer {
	return store.Timer{Due: int64(lastNumber(key[:len(key)-8])), Sequence: lastNumber(key)}
}

// seal is written with every commit, and shows that no earlier one is missing.
type seal struct {
	commit uint64
	// digest is the exclusive or of the checksums of all the state's values.
	digest uint32
}
