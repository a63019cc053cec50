package suite

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	"github.com/ferry/ferry/integration/brokers"
)

func TestURLFromTheEnvironment(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new")
	t.Setenv(ResultsVariable, folder)
	t.Setenv("FERRY_OWN_URL", "mem://own")
	New("own").Run(t, func(target *conformance.Target, broker *brokers.Broker) {
		if broker != nil || target.Proxy != nil || target.Restart != nil {
			t.Error("someone else's broker may be cut or restarted")
		}
	})

	data, err := os.ReadFile(filepath.Join(folder, "own.json"))
	if err != nil {
		t.Fatal(err)
	}
	var report conformance.Report
	if err := json.Unmarshal(data, &report); err != nil {
		t.Fatal(err)
	}
	if len(report.With(conformance.Passed)) == 0 || len(report.With(conformance.NotRun)) == 0 {
		t.Errorf("want both passed cases and cases not run, got %s", data)
	}
}

func TestResultsFolderMustBeAbsolute(t *testing.T) {
	t.Setenv(ResultsVariable, "results")
	if err := Save(conformance.Report{Target: "own"}); err == nil {
		t.Error("a relative folder was accepted")
	}
}
