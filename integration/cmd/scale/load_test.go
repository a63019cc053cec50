package main

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

func TestCheckCatchesPlantedFaults(t *testing.T) {
	l := load{Messages: 10, Body: 16, Keys: 2}
	for _, c := range []struct {
		number int
		plant  func(*core.Message)
		want   string
	}{
		{0, func(*core.Message) {}, "twice"},
		{4, func(*core.Message) {}, "overtook 2"},
		{2, func(m *core.Message) { m.Body = m.Body[:8] }, "not as it was published"},
		{2, func(m *core.Message) { m.DeliverAt = time.Now().Add(time.Hour) }, "early"},
	} {
		seen, random := make(bitset, 1), rand.NewPCG(1, 2)
		if err := l.check(l.message(0, random), seen); err != nil {
			t.Fatal(err)
		}
		m := l.message(c.number, random)
		c.plant(m)
		if err := l.check(m, seen); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}
