package core_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/ferrytest"
)

func TestBatchLeavesOutWhatWasLostWhileItGathered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := ferrytest.New(t, quiet)
		var batches [][]string
		router := core.NewRouter(bus)
		router.HandleBatch(jobs, func(ctx context.Context, msgs []*core.Message) error {
			var keys []string
			for _, m := range msgs {
				keys = append(keys, m.Key)
			}
			batches = append(batches, keys)
			return ctx.Err()
		}, core.BatchLimit(10, time.Minute), core.Concurrency(1))
		must(t, router.Start(t.Context()))
		must(t, bus.Publish(t.Context(), jobs, &core.Message{Key: "a"}))
		synctest.Wait()
		bus.Disconnect()
		synctest.Wait()
		bus.Reconnect()
		time.Sleep(time.Hour)
		must(t, router.Shutdown(t.Context()))
		if len(batches) != 1 || !slices.Equal(batches[0], []string{"a"}) {
			t.Errorf("the batches had the keys %q, want one with a", batches)
		}
	})
}

func TestBatchGoesOnceItHoldsUpAKeyThatWaitedForTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bus := open(t, "mem://?shards=1")
		router := core.NewRouter(bus)
		router.HandleBatch(jobs, func(context.Context, []*core.Message) error {
			time.Sleep(time.Second)
			return nil
		}, core.BatchLimit(3, time.Hour), core.Prefetch(4))
		must(t, router.Start(t.Context()))
		for _, keys := range [][]string{{"a", "b", "c"}, {"d", "d"}} {
			var msgs []*core.Message
			for _, key := range keys {
				msgs = append(msgs, &core.Message{Key: key})
			}
			must(t, bus.Publish(t.Context(), jobs, msgs...))
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		if acked := router.Stats(jobs).Acked; acked != 4 {
			t.Errorf("%d messages were handled, want all but the last", acked)
		}
		must(t, router.Shutdown(t.Context()))
	})
}
