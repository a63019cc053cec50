package regroup

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

// The clock stands still in a bubble, so only the calls or the yields end a wait.

func TestAwaitLetsTheCallersIn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		var calls Calls
		go func() {
			for range 50 {
				calls.Add()
				runtime.Gosched()
			}
		}()
		if calls.Await(50, time.Second); calls.Count() != 50 {
			t.Errorf("gave up after %d calls", calls.Count())
		}
	})
}

func TestAwaitNeverSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		if new(Calls).Await(1, time.Hour); time.Since(began) != 0 {
			t.Errorf("slept for %v", time.Since(began))
		}
	})
}
