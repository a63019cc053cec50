package sqldb

import (
	"strconv"
	"strings"
)

// Dialect is what differs between databases.
type Dialect struct {
	words *strings.Replacer
	// hasFormats counts the tables named ferry_formats that a statement would see.
	hasFormats string
}

// The dialects.
var (
	Postgres = &Dialect{
		words: strings.NewReplacer(
			"{bytes}", "BYTEA",
			"{now}", "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)",
			"{skip locked}", "FOR UPDATE SKIP LOCKED",
			"{in list}", "= ANY (CAST(CAST($1 AS TEXT) AS BIGINT[]))",
		),
		hasFormats: `SELECT count(to_regclass('ferry_formats'))`,
	}
	SQLite = &Dialect{
		words: strings.NewReplacer(
			"{bytes}", "BLOB",
			"{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
			"{skip locked}", "",
			"{in list}", "IN (SELECT value FROM json_each(?1))",
			"$", "?",
		),
		hasFormats: `SELECT count(*) FROM sqlite_master WHERE name = 'ferry_formats'`,
	}
)

// SQL fills in a statement whose parameters are $1, $2 and so on:
//
//	{bytes}        the type of binary columns
//	{now}          the database's clock in Unix milliseconds, fixed for a statement
//	{skip locked}  locks the selected rows, and leaves out those that others have locked
//	{in list}      is among the numbers in $1, which is a [Dialect.List]
func (d *Dialect) SQL(template string) string { return d.words.Replace(template) }

// List packs numbers into one parameter, so that one statement serves for any count.
func (d *Dialect) List(numbers []int64) string {
	var list []byte
	for i, n := range numbers {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, n, 10)
	}
	if d == Postgres {
		return "{" + string(list) + "}"
	}
	return "[" + string(list) + "]"
}

// Repeat joins count copies of item with commas, and turns each "$" into the next
// parameter, starting at first.
func Repeat(item string, count, first int) string {
	var text []byte
	for i := range count {
		if i > 0 {
			text = append(text, ", "...)
		}
		for _, c := range []byte(item) {
			if text = append(text, c); c == '$' {
				text = strconv.AppendInt(text, int64(first), 10)
				first++
			}
		}
	}
	return string(text)
}
