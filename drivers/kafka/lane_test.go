package kafka

import (
	"math"
	"slices"
	"testing"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

func TestADoubtfulBatchIsRepeatedOnlyWhole(t *testing.T) {
	a, b, c := &driver.Record{ID: "a", Shard: driver.AnyShard}, &driver.Record{ID: "b", Shard: 1}, &driver.Record{ID: "c", Shard: 1}
	afterALostAnswer := func() (*producer, *lane) {
		l := &lane{partition: 1, id: &sarama.InitProducerIDResponse{}, sequence: math.MaxInt32}
		l.add(a, 0)
		l.add(b, 1)
		l.fill(batchBytes)
		l.doubtful = true
		l.rest()
		return &producer{lanes: []*lane{{}, l}}, l
	}

	p, l := afterALostAnswer()
	p.place([]*driver.Record{a, b, c}, 2)
	l.fill(batchBytes)
	if l.id == nil || !slices.Equal(l.records(), []*driver.Record{a, b}) || !slices.Equal(l.places, []int{0, 1, 2}) || !p.lanes[0].done() {
		t.Fatalf("the repeat is %+v", l)
	}
	if l.stored(); l.sequence != 1 {
		t.Errorf("the sequence wrapped to %d, want 1", l.sequence)
	}

	// Two other records under the old sequence would be dropped as a repeat.
	p, l = afterALostAnswer()
	p.place([]*driver.Record{b, c}, 2)
	l.fill(batchBytes)
	if l.id != nil || l.sequence != 0 || !slices.Equal(l.records(), []*driver.Record{b, c}) || !slices.Equal(l.places, []int{0, 1}) {
		t.Errorf("without its first record, the lane is %+v", l)
	}
}
