package lazy_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/internal/lazy"
)

type key struct{}

func describe(ctx context.Context, wait bool) string {
	done := ctx.Err() != nil
	if wait {
		select {
		case <-ctx.Done():
			done = true
		default:
			done = false
		}
	}
	deadline, ok := ctx.Deadline()
	return fmt.Sprint(done, ctx.Err(), context.Cause(ctx), deadline, ok, ctx.Value(key{}))
}

func TestItBehavesAsTheStandardContext(t *testing.T) {
	errLate, errOwner, errParent := errors.New("late"), errors.New("owner"), errors.New("parent")
	for seed := range uint64(500) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			parent, cancelParent := context.WithCancelCause(context.WithValue(t.Context(), key{}, seed))
			defer cancelParent(nil)
			parent, stop := context.WithTimeout(parent, time.Duration(1+2*random.IntN(3))*time.Second)
			defer stop()
			got := &lazy.Context{Parent: parent, Cause: errLate}
			want, cancel := context.WithCancelCause(parent)
			defer cancel(nil)
			if random.IntN(3) > 0 {
				got.Until = time.Now().Add(2 * time.Second)
				want, stop = context.WithDeadlineCause(want, got.Until, errLate)
				defer stop()
			}
			for step := range 8 {
				switch random.IntN(12) {
				case 0:
					cancelParent(errParent)
				case 1:
					got.Cancel(errOwner)
					cancel(errOwner)
				case 2:
					got.End()
					cancel(nil)
				default:
					time.Sleep(time.Second)
				}
				synctest.Wait()
				wait := random.IntN(4) == 0
				if got, want := describe(got, wait), describe(want, wait); got != want {
					t.Fatalf("seed %d, step %d:\n got %s\nwant %s", seed, step, got, want)
				}
			}
		})
	}
}

func TestAChildEndsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errLate := errors.New("late")
		ctx := &lazy.Context{Parent: t.Context(), Until: time.Now().Add(time.Hour), Cause: errLate}
		child, cancel := context.WithCancel(ctx)
		defer cancel()
		if <-child.Done(); !errors.Is(context.Cause(child), errLate) || !time.Now().Equal(ctx.Until) {
			t.Errorf("the child ended at %v with %v", time.Now(), context.Cause(child))
		}
	})
}
