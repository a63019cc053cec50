package rabbitmq

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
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
				if line, err = restoreOrder(t.Context(), <-m.out, m.out, prefetch, time.Hour, nil); err == nil {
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

// stalledModel takes a message back only when it is told to.
type stalledModel struct{ *returnsModel }

func (stalledModel) Nack(uint64, bool, bool) error { return nil }

func TestSilenceEndsTheLineOnlyIfTheQueueAnswers(t *testing.T) {
	errCut := errors.New("cut")
	for name, c := range map[string]struct {
		probe   func(*returnsModel) error
		want    string
		wantErr error
	}{
		"a stall that ends":     {probe: func(m *returnsModel) error { return m.Nack(0, false, true) }, want: "012"},
		"a stall that does not": {probe: func(*returnsModel) error { return errCut }, wantErr: errCut},
		"a dropped marker":      {probe: func(*returnsModel) error { return nil }, want: "12"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &returnsModel{returned: []int{0, 1, 2}, counts: map[int]int64{0: 1, 1: 1, 2: 1}, out: make(chan amqp.Delivery, 4)}
				for range 3 {
					m.deliver()
				}
				first := <-m.out
				first.Acknowledger = stalledModel{m}
				line, err := restoreOrder(t.Context(), first, m.out, 10, markerPatience, func() error { return c.probe(m) })
				got := ""
				for _, d := range line {
					got += d.MessageId
				}
				if got != c.want || !errors.Is(err, c.wantErr) {
					t.Errorf("got %q, %v; want %q, %v", got, err, c.want, c.wantErr)
				}
			})
		})
	}
}
