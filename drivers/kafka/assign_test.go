package kafka

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/IBM/sarama"
)

// Members of two topics come and go, and are slow to give up what is revoked.
func TestCooperativePlansNeverShareAPartition(t *testing.T) {
	type member struct {
		topic string
		owned []int32
	}
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		sizes := map[string]int{"a": 1 + rng.IntN(12), "b": 1 + rng.IntN(12)}
		members := map[string]*member{}
		const changes, rounds = 20, 24
		for generation := range rounds {
			if id := rng.IntN(8); generation < changes && members[fmt.Sprint(id)] == nil {
				members[fmt.Sprint(id)] = &member{topic: []string{"a", "b"}[id%2]}
			} else if generation < changes && rng.IntN(2) == 0 {
				delete(members, fmt.Sprint(id))
			}
			joined, read := map[string]sarama.ConsumerGroupMemberMetadata{}, map[string]int{}
			for id, m := range members {
				read[m.topic] = sizes[m.topic]
				joined[id] = sarama.ConsumerGroupMemberMetadata{
					Version: 2, Topics: []string{m.topic}, GenerationID: int32(generation),
					OwnedPartitions: []*sarama.OwnedPartition{{Topic: m.topic, Partitions: m.owned}},
				}
			}
			plan, err := assign(cooperative, joined, read)
			if err != nil {
				t.Fatal(err)
			}
			slow := generation < changes && rng.IntN(2) == 0
			held, loads := map[string][]int32{}, map[string][]int{}
			for id, m := range members {
				both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.owned, plan[id][m.topic]))))
				held[m.topic] = append(held[m.topic], both...)
				if m.owned = plan[id][m.topic]; slow {
					m.owned = both
				}
				loads[m.topic] = append(loads[m.topic], len(m.owned))
			}
			for topic, partitions := range held {
				slices.Sort(partitions)
				if len(slices.Compact(slices.Clone(partitions))) != len(partitions) {
					t.Fatalf("seed %d: topic %s is held as %v", seed, topic, partitions)
				}
				if generation == rounds-1 && (len(partitions) != sizes[topic] || slices.Max(loads[topic])-slices.Min(loads[topic]) > 1) {
					t.Fatalf("seed %d: %d partitions ended up as %v", seed, sizes[topic], loads[topic])
				}
			}
		}
	}
}
