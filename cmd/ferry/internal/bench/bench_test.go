package bench

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestLossesAndRepeatsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faulty := func(next core.PublishFunc) core.PublishFunc {
			return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
				return next(ctx, to, append(msgs[2:], msgs[2])...)
			}
		}
		bus, err := core.Open(t.Context(), "mem://", core.WithPublishMiddleware(faulty))
		if err != nil {
			t.Fatal(err)
		}
		defer bus.Close(t.Context())
		b := &Bench{Load: Load{Count: 100, Size: MinSize, Publishers: 2, Batch: 10, Patience: time.Minute}}
		if r, err := b.Run(t.Context(), bus, "bench"); err != nil || r.Missing != 20 || r.Repeats != 10 {
			t.Errorf("got %+v, %v; want 20 missing and 10 repeats", r, err)
		}
	})
}

func TestPercentiles(t *testing.T) {
	var latencies []time.Duration
	for i := range 1000 {
		latencies = append(latencies, time.Duration(1000-i))
	}
	if got, want := *stageOf(1000, 2*time.Second, latencies), (Stage{500, 500, 900, 990, 999, 1000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
