// Package digest gives a scope and an ID of any length a stored form of fixed size.
package digest

import (
	"crypto/sha256"
	"encoding/binary"
)

// Of is part of format 1 of the inbox and of the shared dedup stores.
func Of(scope, id string) []byte {
	input := binary.BigEndian.AppendUint64(make([]byte, 0, 128), uint64(len(scope)))
	sum := sha256.Sum256(append(append(input, scope...), id...))
	return sum[:]
}
