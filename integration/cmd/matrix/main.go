// Command matrix prints the results of conformance runs, case by backend.
//
//	matrix [-require kafka,rabbitmq] [FOLDER]
//
// FOLDER defaults to $FERRY_RESULTS. The exit code is 1 if a case failed or a
// required backend has no results, and 2 if the results cannot be read.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/ferry/ferry/core/conformance"
)

func main() {
	require := flag.String("require", "", "backends that must have results, separated by commas or spaces")
	flag.Parse()
	reports, err := load(cmp.Or(flag.Arg(0), os.Getenv("FERRY_RESULTS")))
	if err == nil {
		err = writeMatrix(os.Stdout, reports)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "matrix:", err)
		os.Exit(2)
	}
	if found := problems(reports, strings.Fields(strings.ReplaceAll(*require, ",", " "))); len(found) > 0 {
		fmt.Println("\n" + strings.Join(found, "\n"))
		os.Exit(1)
	}
}

func load(folder string) ([]conformance.Report, error) {
	if folder == "" {
		return nil, errors.New("name the folder of results, or set FERRY_RESULTS")
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var reports []conformance.Report
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			return nil, err
		}
		var report conformance.Report
		if err := json.Unmarshal(data, &report); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		if len(report.Results) == 0 {
			return nil, fmt.Errorf("%s has no cases", entry.Name())
		}
		reports = append(reports, report)
	}
	if len(reports) == 0 {
		return nil, fmt.Errorf("%s has no results", folder)
	}
	return reports, nil
}

// writeMatrix shows "-" where a case was not part of a backend's run.
func writeMatrix(w io.Writer, reports []conformance.Report) error {
	var names []string
	rows := map[string][]string{}
	heading := []string{"CASE", "RULES"}
	for i, report := range reports {
		heading = append(heading, report.Target)
		for _, r := range report.Results {
			if rows[r.Case] == nil {
				names = append(names, r.Case)
				rows[r.Case] = append([]string{r.Case, strings.Trim(fmt.Sprint(r.Rules), "[]")}, slices.Repeat([]string{"-"}, len(reports))...)
			}
			rows[r.Case][2+i] = string(r.Status)
			if r.Status == conformance.Failed {
				rows[r.Case][2+i] = "FAILED"
			}
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(heading, "\t"))
	for _, name := range names {
		fmt.Fprintln(table, strings.Join(rows[name], "\t"))
	}
	for _, status := range []conformance.Status{conformance.Passed, conformance.Failed, conformance.NotRun} {
		fmt.Fprintf(table, "total %s\t", status)
		for _, report := range reports {
			fmt.Fprintf(table, "\t%d", len(report.With(status)))
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func problems(reports []conformance.Report, required []string) (found []string) {
	for _, report := range reports {
		for _, r := range report.With(conformance.Failed) {
			found = append(found, fmt.Sprintf("%s: %s failed: %q", report.Target, r.Case, r.Details))
		}
	}
	for _, name := range required {
		if !slices.ContainsFunc(reports, func(r conformance.Report) bool { return r.Target == name }) {
			found = append(found, name+": no results")
		}
	}
	return found
}
