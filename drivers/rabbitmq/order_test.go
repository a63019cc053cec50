package rabbitmq

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// returnsModel is the part of a quorum queue that restoreOrder reasons about.
// The integration tests show that a real one behaves so.
type returnsModel struct {
	amqp.Acknowledger
	returned, held []int
	fresh          int
	counts         map[int]int64
	out            chan amqp.Delivery
}

func (m *returnsModel) deliver() {
	id := m.fresh
	if len(m.returned) > 0 {
		id, m.returned = m.returned[0], m.returned[1:]
	} else {
		m.fresh++
	}
	m.held = append(m.held, id)
	m.out <- amqp.Delivery{Acknowledger: m, MessageId: strconv.Itoa(id), Redelivered: m.counts[id] > 0, Headers: amqp.Table{"x-delivery-count": m.counts[id]}}
}

func (m *returnsModel) handBack(n int) {
	for _, id := range m.held[:n] {
		m.counts[id]++
	}
	m.returned, m.held = append(m.returned, m.held[:n]...), m.held[n:]
}

func (m *returnsModel) Nack(uint64, bool, bool) error {
	m.handBack(1)
	m.deliver()
	return nil
}

func TestOrderSurvivesAnySuccessionOfConsumers(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 9))
		m, prefetch := &returnsModel{counts: map[int]int64{}}, 0
		for range 40 {
			if prefetch == 0 {
				prefetch = 1 + rng.IntN(30)
			}
			m.out = make(chan amqp.Delivery, prefetch+1)
			for range prefetch {
				m.deliver()
			}
			var err error
			if crashesAtOnce := rng.IntN(4) == 0; !crashesAtOnce {
				var line []amqp.Delivery
				if line, err = restoreOrder(t.Context(), <-m.out, m.out, prefetch, time.Hour); err == nil {
					var got []int
					for len(m.out) > 0 {
						line = append(line, <-m.out)
					}
					for _, d := range line {
						id, _ := strconv.Atoi(d.MessageId)
						got = append(got, id)
					}
					if len(m.returned) > 0 || !slices.Equal(got, slices.Sorted(slices.Values(m.held))) {
						t.Fatalf("seed %d: handed out %v, with %v still waiting", seed, got, m.returned)
					}
					m.held = slices.DeleteFunc(m.held, func(int) bool { return rng.IntN(3) == 0 })
				}
			}
			m.handBack(len(m.held))
			if errors.Is(err, errShallow) {
				prefetch = deeper(prefetch)
			} else {
				prefetch = 0
			}
			if len(m.returned) > 32 {
				t.Fatalf("seed %d: the line grew to %d", seed, len(m.returned))
			}
		}
	}
}
