package rabbitmq

import "slices"

// ledger turns the acks of one channel into few frames.
type ledger struct {
	floor uint64          // every tag up to it is acked
	ahead map[uint64]bool // acked beyond floor+1
}

// settle acks tags in the order of their delivery, with
// one frame for those that leave no gap below them.
func (l *ledger) settle(tags []uint64, ack func(tag uint64, multiple bool)) {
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
	for _, tag := range tags[joined:] {
		if l.ahead == nil {
			l.ahead = map[uint64]bool{}
		}
		l.ahead[tag] = true
		ack(tag, false)
	}
}
