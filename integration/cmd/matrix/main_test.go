package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/integration/suite"
)

func TestMatrixOfSavedReports(t *testing.T) {
	folder := t.TempDir()
	t.Setenv(suite.ResultsVariable, folder)
	for _, report := range []conformance.Report{
		{Target: "one", Results: []conformance.Result{
			{Case: "a/x", Rules: []int{1, 9}, Status: conformance.Passed},
			{Case: "a/y", Status: conformance.NotRun},
		}},
		{Target: "two", Results: []conformance.Result{{Case: "a/x", Status: conformance.Failed, Details: []string{"lost"}}}},
	} {
		if err := suite.Save(report); err != nil {
			t.Fatal(err)
		}
	}
	reports, err := load(folder)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := writeMatrix(&got, reports); err != nil {
		t.Fatal(err)
	}
	const want = `CASE           RULES  one      two
a/x            1 9    passed   FAILED
a/y                   not run  -
total passed          1        0
total failed          0        1
total not run         1        0
`
	if got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &got, want)
	}
	if found := problems(reports, []string{"one", "three"}); !slices.Equal(found, []string{`two: a/x failed: ["lost"]`, "three: no results"}) {
		t.Errorf("problems: %q", found)
	}
	if found := problems(reports[:1], nil); found != nil {
		t.Errorf("problems without a failure: %q", found)
	}
}

func TestNoResultsIsAnError(t *testing.T) {
	folder := t.TempDir()
	if _, err := load(folder); err == nil {
		t.Error("an empty folder was accepted")
	}
	for _, content := range []string{"{", "{}"} {
		if err := os.WriteFile(filepath.Join(folder, "x.json"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := load(folder); err == nil || !strings.Contains(err.Error(), "x.json") {
			t.Errorf("%s: got %v, want an error that names the file", content, err)
		}
	}
}
