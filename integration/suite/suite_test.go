package suite

import (
	"testing"

	"github.com/ferry/ferry/core/conformance"
)

func TestURLFromTheEnvironment(t *testing.T) {
	t.Setenv("FERRY_OWN_URL", "mem://own")
	target, broker := New("own").target(t)
	if target.URL != "mem://own" {
		t.Errorf("the URL is %q", target.URL)
	}
	if broker != nil || target.Proxy != nil || target.Restart != nil {
		t.Error("someone else's broker may be cut or restarted")
	}
}

func TestResultsFolderMustBeAbsolute(t *testing.T) {
	t.Setenv(ResultsVariable, "results")
	if err := Save(conformance.Report{Target: "own"}); err == nil {
		t.Error("a relative folder was accepted")
	}
}
