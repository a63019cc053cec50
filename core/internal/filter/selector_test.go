package filter

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ferry/ferry/core/driver"
)

func mustCompile(t testing.TB, subjects []string, where string) *Filter {
	t.Helper()
	f, err := Compile(subjects, where)
	if err != nil {
		t.Fatalf("%s: %v", where, err)
	}
	return f
}

func record(pairs ...string) *driver.Record {
	r := &driver.Record{ID: "id-1", Subject: "eu.fr.paid"}
	for i := 0; i < len(pairs); i += 2 {
		r.Headers = append(r.Headers, driver.Header{Name: pairs[i], Value: pairs[i+1]})
	}
	return r
}

var sample = record("region", "eu", "total", "150", "price", "9.5", "zip", "01234", "empty", "", "rush", "True",
	"content-type", "application/json", "big", "9007199254740993", "vast", "18446744073709551615",
	"name", "O'Neil", "note", "50%_off", "größe", "é\n", "android", "1", "nan", "NaN", "hex", "0x10", `a"b`, "1")

var selectors = map[truth][]string{
	yes: {
		"region = 'eu' AND total > 100", "region='us' or total>=150", "NOT region = 'us'", "not not rush",
		"TRUE OR FALSE AND FALSE", "NOT FALSE AND TRUE", "(total > 1) = TRUE", "rush", "rush = true", "rush <> FALSE",
		"total = 150.0", "total = 1.5e2", "total = 0x96", "total = 150L", "price = 9.5f", "price > .5", "total = 150.",
		"zip = 1234", "zip = '01234'", "total > price", "region <> 5", "region = region", "android = 1",
		"1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "10 - 3 - 2 = 5", "7 / 2 = 3.5", "12 / 2 / 3 = 2", "-total = - - -150", "+total = 150",
		"total * price = 1425", "total BETWEEN 150 AND 150 AND rush", "total NOT BETWEEN 1 AND 149", "total NOT BETWEEN missing AND 1",
		"region IN ('us', 'eu')", "region NOT IN ('us')", "total IN (-1, 150)",
		"missing IS NULL", "empty IS NOT NULL", "empty = ''", "total / 0 IS NULL", "Region IS NULL", "missing = 1 OR rush",
		`"content-type" LIKE 'application/%'`, `"a""b" = 1`, "name = 'O''Neil'", "name LIKE '_''%l'", "total LIKE '1_0'",
		`note LIKE '%\%\_o%' ESCAPE '\'`, "note LIKE '50%%_off' ESCAPE '%'", "größe LIKE '__'", "empty LIKE '%'", "region NOT LIKE 'e.'",
		"big = 9007199254740993", "big > 9007199254740992", "big > 9007199254740992.0", "big - 1 = 9007199254740992",
		"vast > 18446744073709551614", "-vast < -18446744073709551614", "vast > big", "vast < 1e20",
		"9223372036854775807 + 1 > 9223372036854775807", "-9223372036854775808 < -9223372036854775807",
		"-9223372036854775808 / -1 > 0", "4294967296 * 4294967296 > 0", "-9223372036854775807 - 2 < 0",
		"JMSMessageID = 'id-1'", "JMSType LIKE 'eu.%'", "JMSCorrelationID IS NULL", "name <> '" + strings.Repeat("(", 99) + "'",
		strings.Repeat("(", maxNesting) + "rush" + strings.Repeat(") IN (FALSE, FALSE, FALSE, TRUE)", maxNesting),
	},
	no: {
		"region = 'EU'", "region > 5", "region <= 5", "region = 0", "region = TRUE", "empty = 0", "zip = '1234'", "nan > 0", "hex = 16",
		"missing = 1 AND FALSE", "big = 9007199254740992", "vast = 18446744073709551614", "region BETWEEN 1 AND 2",
		"region NOT BETWEEN 1 AND 2", "total BETWEEN missing AND 1", "region LIKE 'e'", "empty LIKE '_'", "missing IS NOT NULL",
	},
	unknown: {
		"missing = 1", "missing <> 'x'", "NOT missing = 1", "missing", "region", "missing = missing", "missing = 1 AND TRUE",
		"missing = 1 OR FALSE", "missing IN ('a')", "missing NOT IN ('a')", "missing LIKE '%'", "missing NOT LIKE 'a'",
		"missing BETWEEN 1 AND 2", "missing + 1 > 0", "region + 1 > 0", "total / 0 > 0", "price / 0.0 > 0",
	},
}

func TestSelectors(t *testing.T) {
	for want, list := range selectors {
		for _, where := range list {
			f := mustCompile(t, nil, where)
			if got := f.selector(sample); got != want || f.Match(sample) != (want == yes) {
				t.Errorf("%s = %d, want %d", where, got, want)
			}
			if n := testing.AllocsPerRun(10, func() { f.Match(sample) }); n != 0 {
				t.Errorf("%s allocates %v times", where, n)
			}
		}
	}
}

func TestBadSelectors(t *testing.T) {
	for where, want := range map[string]string{
		" ":                                    "position 2: unexpected end",
		"a =":                                  "position 4: unexpected end",
		"a = 1 AND":                            "position 10: unexpected end",
		"a == 1":                               `position 4: unexpected "="`,
		"a = 1 b":                              `position 7: unexpected "b"`,
		"a != 1":                               "position 3:",
		"(a = 1":                               "position 7: unexpected end",
		"a = 1)":                               "position 6:",
		"a IN ()":                              "position 7:",
		"a NOT":                                "position 6:",
		"a IS 1":                               "position 6:",
		"a BETWEEN 1 OR 2":                     "position 13:",
		"like = 1":                             "position 1:",
		"a = 'x":                               "position 5: this quote is never closed",
		"a = '\xff'":                           "position 6: not UTF-8",
		"a = NULL":                             "position 5: nothing compares with NULL",
		"a > 'x'":                              "position 5: expected a number, found a string",
		"a + 1":                                "position 1: expected a condition, found a number",
		"a AND 'x'":                            "position 7: expected a condition",
		"1 LIKE 'x'":                           "position 1: expected a string",
		"a = 010":                              "position 5: 010 would be octal",
		"a = 0xFFFFFFFFFFFFFFFFF":              "position 5:",
		"content-type = 'x'":                   "hyphen",
		"JMSPriority > 4":                      "position 1: the JMS field",
		"a LIKE 'x' ESCAPE ''":                 "one character",
		"a LIKE 'x!' ESCAPE '!'":               "position 8: the escape character",
		strings.Repeat("(", 5000):              "position 33: more than 32 levels",
		strings.Repeat("a", maxSelectorSize+1): "longer than",
	} {
		f, err := Compile(nil, where)
		if f != nil || !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", where, err, want)
		}
	}
}

func checkLike(t *testing.T, pattern string, texts ...string) {
	f := mustCompile(t, nil, "a LIKE '"+strings.ReplaceAll(pattern, "'", "''")+"'")
	re := regexp.MustCompile(`(?s)^` + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(pattern)) + `$`)
	for _, s := range texts {
		if got := f.Match(record("a", s)); got != re.MatchString(s) {
			t.Fatalf("%q LIKE %q = %v", s, pattern, got)
		}
	}
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	for _, pattern := range allStrings("aé%_", 4) {
		checkLike(t, pattern, allStrings("aé", 5)...)
	}
	checkLike(t, strings.Repeat("%a", 100)+"b", strings.Repeat("a", 1000))
}

func FuzzLike(f *testing.F) {
	f.Add("%a_'%", "xa.'")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		if len(pattern) < 200 && utf8.ValidString(pattern) && utf8.ValidString(s) {
			checkLike(t, pattern, s)
		}
	})
}

func FuzzIntegers(f *testing.F) {
	f.Add("9223372036854775808", "+09223372036854775807")
	f.Add("-9223372036854775808", "-9223372036854775809")
	f.Add("-0", "0")
	f.Fuzz(func(t *testing.T, a, b string) {
		x, xOK := new(big.Int).SetString(a, 10)
		y, yOK := new(big.Int).SetString(b, 10)
		v, w := readNumber(a), readNumber(b)
		if xOK && yOK && (compareNumbers(v, w) != x.Cmp(y) || compareNumbers(negate(v), negate(w)) != y.Cmp(x)) {
			t.Fatalf("%s and %s are out of order", a, b)
		}
	})
}

func FuzzSelector(f *testing.F) {
	for _, list := range selectors {
		for _, where := range list {
			f.Add(where, "150")
		}
	}
	f.Fuzz(func(t *testing.T, where, total string) {
		compiled, err := Compile(nil, where)
		if err != nil && (!errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), "position")) {
			t.Fatalf("%q: %v", where, err)
		}
		if compiled == nil {
			return
		}
		r := record("total", total, "region", "eu")
		got := compiled.selector(r)
		if negated, err := Compile(nil, "NOT ("+where+")"); err == nil && negated.selector(r) != got.not() {
			t.Fatalf("%q and its negation disagree", where)
		}
	})
}

func BenchmarkThreeComparisons(b *testing.B) {
	f := mustCompile(b, nil, "region = 'eu' AND total > 100 AND tier <> 'free'")
	r := record("region", "eu", "total", "150", "tier", "gold")
	for b.Loop() {
		if !f.Match(r) {
			b.Fatal("no match")
		}
	}
}
