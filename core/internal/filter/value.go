package filter

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// truth is ordered so that AND is the minimum and OR the maximum.
type truth uint8

const (
	no truth = iota
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) not() truth { return yes - t }

type kind uint8

const (
	null kind = iota
	text
	boolean
	integer
	// huge is an integer outside int64. It keeps its digits, to compare exactly.
	huge
	float
)

// value is kept to four words, which the compiler passes in registers.
type value struct {
	kind kind
	bits int64  // an integer, a boolean's truth, a float's bits, or a huge's sign
	text string // a text, or a huge's digits
}

func textValue(s string) value   { return value{kind: text, text: s} }
func integerValue(i int64) value { return value{kind: integer, bits: i} }

func floatValue(f float64) value {
	if math.IsNaN(f) {
		return value{}
	}
	return value{kind: float, bits: int64(math.Float64bits(f))}
}

func booleanValue(t truth) value {
	if t == unknown {
		return value{}
	}
	return value{kind: boolean, bits: int64(t)}
}

func (v value) isNumber() bool { return v.kind >= integer }

func (v value) float() float64 {
	switch v.kind {
	case integer:
		return float64(v.bits)
	case huge:
		f, _ := strconv.ParseFloat(v.text, 64) // infinite when out of range
		return f * float64(v.bits)
	default:
		return math.Float64frombits(uint64(v.bits))
	}
}

func (v value) truth() truth {
	switch {
	case v.kind == boolean:
		return truth(v.bits)
	case v.kind == text && strings.EqualFold(v.text, "true"):
		return yes
	case v.kind == text && strings.EqualFold(v.text, "false"):
		return no
	default:
		return unknown
	}
}

// number returns v as a number, or null.
func (v value) number() value {
	if v.kind == text {
		return readNumber(v.text)
	}
	if v.isNumber() {
		return v
	}
	return value{}
}

// readNumber reads decimal notation only, and returns null for anything else.
// It checks the syntax itself because the errors of strconv allocate.
func readNumber(s string) value {
	sign, unsigned := cutSign(s)
	whole, rest := cutDigits(unsigned)
	if whole != "" && rest == "" {
		return readInteger(sign, whole)
	}
	var fraction string
	if after, ok := strings.CutPrefix(rest, "."); ok {
		fraction, rest = cutDigits(after)
	}
	if whole == "" && fraction == "" {
		return value{}
	}
	if rest != "" && (rest[0] == 'e' || rest[0] == 'E') {
		_, rest = cutSign(rest[1:])
		var exponent string
		if exponent, rest = cutDigits(rest); exponent == "" {
			return value{}
		}
	}
	if rest != "" {
		return value{}
	}
	f, _ := strconv.ParseFloat(s, 64) // infinite when out of range
	return floatValue(f)
}

func readInteger(sign int64, digits string) value {
	const maxDigits = 19 // so that n cannot overflow
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	if len(digits) <= maxDigits {
		var n uint64
		for i := range len(digits) {
			n = n*10 + uint64(digits[i]-'0')
		}
		if n <= math.MaxInt64 || sign < 0 && n == 1<<63 {
			return integerValue(sign * int64(n))
		}
	}
	return value{kind: huge, bits: sign, text: digits}
}

func cutSign(s string) (sign int64, rest string) {
	switch {
	case s != "" && s[0] == '-':
		return -1, s[1:]
	case s != "" && s[0] == '+':
		return 1, s[1:]
	default:
		return 1, s
	}
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && '0' <= s[i] && s[i] <= '9' {
		i++
	}
	return s[:i], s[i:]
}

func compareNumbers(a, b value) int {
	switch {
	case a.kind > b.kind:
		return -compareNumbers(b, a)
	case b.kind == integer:
		return cmp.Compare(a.bits, b.bits)
	case a.kind == integer && b.kind == huge:
		return -int(b.bits)
	case a.kind == integer:
		return compareIntegerToFloat(a.bits, b.float())
	case b.kind == huge && a.bits != b.bits:
		return int(a.bits)
	case b.kind == huge:
		return int(a.bits) * cmp.Or(cmp.Compare(len(a.text), len(b.text)), cmp.Compare(a.text, b.text))
	default:
		return cmp.Compare(a.float(), b.float())
	}
}

func compareIntegerToFloat(i int64, f float64) int {
	if order := cmp.Compare(float64(i), f); order != 0 {
		return order
	}
	// They may differ in the bits that rounding i lost.
	if f >= 1<<63 {
		return -1
	}
	return cmp.Compare(i, int64(f))
}

// calculate is exact while the result is an int64, and otherwise uses floats.
// Dividing by zero, or using what is not a number, gives null.
func calculate(operator byte, a, b value) value {
	a, b = a.number(), b.number()
	if a.kind == null || b.kind == null {
		return value{}
	}
	if a.kind == integer && b.kind == integer {
		if n, exact := calculateExactly(operator, a.bits, b.bits); exact {
			return integerValue(n)
		}
	}
	x, y := a.float(), b.float()
	switch {
	case operator == '+':
		return floatValue(x + y)
	case operator == '-':
		return floatValue(x - y)
	case operator == '*':
		return floatValue(x * y)
	case y == 0:
		return value{}
	default:
		return floatValue(x / y)
	}
}

func calculateExactly(operator byte, x, y int64) (n int64, exact bool) {
	switch {
	case operator == '+':
		return x + y, (x+y > x) == (y > 0)
	case operator == '-':
		return x - y, (x-y < x) == (y > 0)
	case x == math.MinInt64 && y == -1:
		return 0, false
	case operator == '*':
		return x * y, y == 0 || x*y/y == x
	case y == 0 || x%y != 0:
		return 0, false
	default:
		return x / y, true
	}
}

func negate(v value) value {
	switch v = v.number(); {
	case v.kind == huge:
		return readInteger(-v.bits, v.text)
	case v.kind == integer && v.bits == math.MinInt64:
		return readInteger(1, "9223372036854775808")
	default:
		return calculate('-', integerValue(0), v)
	}
}
