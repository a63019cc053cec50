// Summarize turns the files of the benchmarks' -json flag into tables and a chart.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/ferry/ferry/benchmarks/internal/report"
)

const begin, end = "<!-- results -->", "<!-- end of results -->"

func main() {
	chart := flag.String("svg", "", "draw the ratios in this `file`")
	page := flag.String("page", "", "put the tables between the markers of this Markdown `file`, and not on standard output")
	flag.Parse()
	if err := run(flag.Args(), *chart, *page); err != nil {
		fmt.Fprintln(os.Stderr, "summarize:", err)
		os.Exit(1)
	}
}

func run(files []string, chart, page string) error {
	if len(files) == 0 {
		return errors.New("usage: summarize [-svg FILE] [-page FILE] RESULTS.json [MORE.json]")
	}
	results, err := report.Read(files...)
	if err != nil {
		return err
	}
	if chart != "" {
		var svg bytes.Buffer
		if err := results.Chart(&svg); err != nil {
			return err
		}
		if err := os.WriteFile(chart, svg.Bytes(), 0o644); err != nil {
			return err
		}
	}
	if page == "" {
		_, err := fmt.Print(results.Tables())
		return err
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks %s and then %s", page, begin, end)
	}
	return os.WriteFile(page, []byte(before+begin+"\n\n"+results.Tables()+"\n"+end+after), 0o644)
}
