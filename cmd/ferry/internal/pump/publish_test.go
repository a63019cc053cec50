package pump

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
)

func TestAccountOfABatchThatPartlyFailed(t *testing.T) {
	l := &Lines{through: 10}
	var batch []numbered
	var results []core.PublishResult
	for i, outcome := range []core.Outcome{core.Stored, core.Refused, core.Unknown, core.Unknown, core.Stored, core.Refused} {
		batch, results = append(batch, numbered{line: 11 + i}), append(results, core.PublishResult{Outcome: outcome})
	}
	want := "lines 1-11: published\nline 12: not published\nlines 13-14: may have been published\nline 15: published\nfrom line 16 on: not published"
	if got := l.account(batch, results); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestALineWithNoEndIsRefused(t *testing.T) {
	err := readLines(t.Context(), endless{}, func() bool { return true }, func(int, []byte) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "line 1: it is longer than") {
		t.Errorf("got %v", err)
	}
}
