package core

import (
	"crypto/rand"
	"encoding/base32"
	"sync"
)

const (
	idLength = 26
	// Making IDs one at a time is a fifth of a publish on mem://. A larger block
	// would save little more, and a kept ID holds on to all of its block.
	idsPerBlock = 8
)

var idBlocks = sync.Pool{New: func() any { return new(string) }}

// NewID returns a message ID: 130 random bits, as 26 letters and digits.
func NewID() string {
	block := idBlocks.Get().(*string)
	defer idBlocks.Put(block)
	if *block == "" {
		var random [idsPerBlock * idLength * 5 / 8]byte
		var text [idsPerBlock * idLength]byte
		_, _ = rand.Read(random[:]) // It never fails.
		base32.StdEncoding.Encode(text[:], random[:])
		*block = string(text[:])
	}
	id := (*block)[:idLength]
	*block = (*block)[idLength:]
	return id
}
