package screen

import (
	"bytes"
	"fmt"
	"io"
	"text/tabwriter"
	"unicode/utf8"
)

// Table is rows under a heading.
type Table struct{ rows [][]any }

// NewTable returns a table with the given column names.
func NewTable(heading ...any) *Table { return &Table{rows: [][]any{heading}} }

// Row adds a row. Its cells are printed as by fmt.Print, and escaped.
func (t *Table) Row(cells ...any) { t.rows = append(t.rows, cells) }

// Print writes the table in aligned columns. An empty cell shows as a dash.
func (t *Table) Print(w io.Writer) error {
	var out bytes.Buffer
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t.rows {
		for i, cell := range row {
			text, end := Escape(fmt.Sprint(cell)), "\t"
			if text == "" {
				text = "-"
			}
			if i == len(row)-1 {
				end = "\n"
			}
			fmt.Fprint(columns, text, end)
		}
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	_, err := out.WriteTo(w)
	return err
}

// Shorten cuts s to about limit bytes, and marks the cut.
func Shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "..."
}
