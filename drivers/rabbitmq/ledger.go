package rabbitmq

import "slices"

// ledger turns the acks of one channel into few frames.
type ledger struct {
	floor uint64          // every tag up to it is acked
	ahead map[uint64]bool // acked beyond floor+1
	// newest is the highest tag that settle has seen.
	newest uint64
}

// settle acks tags in the order of their delivery, with
// one frame for those that leave no gap below them.
//
// A gap is mostly a handler that is about to finish. So a patient call returns
// the new tags beyond it, to be given again. It returns no tag twice.
func (l *ledger) settle(tags []uint64, patient bool, ack func(tag uint64, multiple bool)) (later []uint64) {
	slices.Sort(tags)
	joined := 0
	for ; joined < len(tags) && tags[joined] == l.floor+1; joined++ {
		for l.floor++; l.ahead[l.floor+1]; l.floor++ {
			delete(l.ahead, l.floor+1)
		}
	}
	if joined > 0 {
		// Not the floor: naming a tag that was acked before is a channel error.
		ack(tags[joined-1], true)
	}
	seen := l.newest
	if len(tags) > 0 {
		l.newest = max(seen, tags[len(tags)-1])
	}
	for i, tag := range tags[joined:] {
		if patient && tag > seen {
			return tags[joined+i:]
		}
		if l.ahead == nil {
			l.ahead = map[uint64]bool{}
		}
		l.ahead[tag] = true
		ack(tag, false)
	}
	return nil
}
