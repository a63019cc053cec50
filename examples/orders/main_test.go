package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sampleReport = `orders read: 9
billed: 7, for 258.00
  "c-1": ["o-101" "o-103" "o-108"]
  "c-2": ["o-102" "o-104" "o-107"]
  "c-3": ["o-106"]
shipped: 8
  "c-1": ["o-101" "o-103" "o-108"]
  "c-2": ["o-102" "o-104" "o-107"]
  "c-3": ["o-105" "o-106"]
retried: 1
  "o-102" was billed on attempt 2
dead-lettered by billing: 1
  "o-105" after 3 attempts
duplicates dropped, over both groups: 2
The counts add up, and each customer's orders kept their order.
`

func report(t *testing.T, url, input string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "orders.jsonl")
	if err := os.WriteFile(path, []byte(input), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := run(t.Context(), url, []string{path}, &out)
	return out.String(), err
}

func TestSample(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n\r\n")
	for url, input := range map[string]string{"": sample, "mem://": windows} {
		if got, err := report(t, url, input); err != nil || got != sampleReport {
			t.Errorf("on %q: error %v, report:\n%s", url, err, got)
		}
	}
}

func TestManyOrders(t *testing.T) {
	var input strings.Builder
	for i := range 1000 {
		id := i % 900
		fault := map[int]Fault{1: poison, 2: paymentFailsOnce}[id%300]
		fmt.Fprintf(&input, `{"id":"o%d","customer":"c%d","items":[{"quantity":1,"unit_cents":100}],"fault":%q}`+"\n", id, id%37, fault)
	}
	if got, err := report(t, "mem://", input.String()); err != nil || !strings.Contains(got, "billed: 897, for 897.00") {
		t.Errorf("error %v, report:\n%s", err, got)
	}
}

func TestBadInputNamesItsLine(t *testing.T) {
	const good = `{"id":"a","customer":"c","items":[{"quantity":1}]}` + "\n\n"
	for line, want := range map[string]string{
		`{"id":"b"`:  "line 3: not an order",
		`{"id":"b"}`: "line 3: an order needs",
		`{"id":"a","customer":"other","items":[{"quantity":1}]}`:         "line 3: a different order",
		`{"id":"b","customer":"c","items":[{"quantity":-1}]}`:            "line 3: not an order",
		`{"id":"b","customer":"c","items":[{"quantity":1}],"fault":"x"}`: "line 3: fault",
		strings.Repeat("x", maxLine):                                     "line 3: longer than",
	} {
		if _, err := report(t, "mem://", good+line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", line, err, want)
		}
	}
}
