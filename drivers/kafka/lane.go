package kafka

import (
	"math"
	"slices"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// lane is a producer's state in one partition. It has one batch under way at a
// time, and repeats that batch unchanged until it knows what became of it.
type lane struct {
	partition int32
	// id is nil if the lane needs a producer ID that it has not used before.
	id       *sarama.InitProducerIDResponse
	sequence int32

	// waiting are the records to send, and places their indexes in the Send.
	waiting []*driver.Record
	places  []int
	// sent counts the waiting records that are dealt with.
	sent int
	// batch is the number of records after those that are under way.
	batch int
	// doubtful says that the broker may have stored the batch.
	doubtful bool
}

func (l *lane) add(r *driver.Record, place int) {
	l.waiting, l.places = append(l.waiting, r), append(l.places, place)
}

func (l *lane) done() bool { return l.sent == len(l.waiting) }

func (l *lane) records() []*driver.Record { return l.waiting[l.sent : l.sent+l.batch] }

// fill starts a batch if none is under way, and returns its size.
func (l *lane) fill(limit int) (size int) {
	fixed := l.batch > 0
	for i, r := range l.waiting[l.sent:] {
		if i > 0 && (fixed && i == l.batch || !fixed && size+r.Size() > limit) {
			break
		}
		size += r.Size()
		l.batch = max(l.batch, i+1)
	}
	return size
}

func (l *lane) stored() {
	l.sequence = (l.sequence + int32(l.batch)) & math.MaxInt32
	l.sent += l.batch
	l.batch, l.doubtful = 0, false
}

// restart gives up on the sequence. Under the old ID, the broker could take a
// different batch for a repeat of the doubtful one, and drop it.
func (l *lane) restart() { l.id, l.sequence = nil, 0 }

// rest ends a Send. It keeps only a doubtful batch, which the next may repeat.
func (l *lane) rest() {
	var kept []*driver.Record
	if l.doubtful {
		kept = slices.Clone(l.records())
	}
	clear(l.waiting)
	l.waiting, l.places, l.sent, l.batch = append(l.waiting[:0], kept...), l.places[:0], 0, len(kept)
}

// resume puts a doubtful batch first if all of it is being sent again, and takes
// its records out of unplaced.
func (l *lane) resume(unplaced map[*driver.Record]int) {
	for _, r := range l.waiting {
		place, again := unplaced[r]
		if !again {
			l.doubtful = false
			l.rest()
			l.restart()
			return
		}
		l.places = append(l.places, place)
	}
	for _, r := range l.waiting {
		delete(unplaced, r)
	}
}
