package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

// The output has times in it, which only synctest's clock makes exact.
func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const want = "sent the welcome after 0s\nsent the reminder after 1s\nstill waiting: 1\n"
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || out.String() != want {
			t.Errorf("got %q and error %v, want %q", &out, err, want)
		}
	})
}
