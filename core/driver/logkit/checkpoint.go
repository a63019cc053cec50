package logkit

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strings"
)

// Checkpoint is what a member commits for one partition.
type Checkpoint struct {
	// Offset is the commit point.
	Offset int64
	// Acked says what is settled beyond Offset, in ASCII, or is empty. It is
	// "ferry1:" and then, in unpadded URL-safe base64, unsigned varints: Offset,
	// followed by the lengths of unsettled and settled runs in turn.
	Acked string
}

const ackedPrefix = "ferry1:"

// Checkpoint returns the state to commit, with an Acked of at most limit bytes.
// The newest acks are left out if they do not fit, and their records may repeat.
func (t *Tracker) Checkpoint(limit int) Checkpoint {
	c := Checkpoint{Offset: t.Point()}
	room := base64.RawURLEncoding.DecodedLen(max(limit-len(ackedPrefix), 0))
	runs := binary.AppendUvarint(nil, uint64(c.Offset))
	bare, written := len(runs), c.Offset
	write := func(s span) bool {
		longer := binary.AppendUvarint(binary.AppendUvarint(runs, uint64(s.start-written)), uint64(s.end-s.start))
		if len(longer) > room {
			return false
		}
		runs, written = longer, s.end
		return true
	}
	var open span
	for s := range t.settled {
		if s.start == open.end {
			open.end = s.end
			continue
		}
		if open.end != 0 && !write(open) {
			open = span{}
			break
		}
		open = s
	}
	if open.end != 0 {
		write(open)
	}
	if len(runs) > bare {
		c.Acked = ackedPrefix + base64.RawURLEncoding.EncodeToString(runs)
	}
	return c
}

// SettledAhead counts the offsets beyond Offset that Acked marks as settled.
func (c Checkpoint) SettledAhead() int64 {
	var n int64
	for _, s := range decodeAcked(c) {
		n += s.end - s.start
	}
	return n
}

func decodeAcked(c Checkpoint) []span {
	text, ours := strings.CutPrefix(c.Acked, ackedPrefix)
	runs, err := base64.RawURLEncoding.DecodeString(text)
	if !ours || err != nil || c.Offset < 0 {
		return nil
	}
	// Another client may have moved the offset and kept the text.
	base, width := binary.Uvarint(runs)
	if width <= 0 || base != uint64(c.Offset) {
		return nil
	}
	runs = runs[width:]
	at := c.Offset
	step := func() bool {
		n, width := binary.Uvarint(runs)
		if width <= 0 || n == 0 || n > uint64(math.MaxInt64-at) {
			return false
		}
		runs, at = runs[width:], at+int64(n)
		return true
	}
	var spans []span
	for len(runs) > 0 {
		if !step() {
			return nil
		}
		start := at
		if !step() {
			return nil
		}
		spans = append(spans, span{start, at})
	}
	return spans
}
