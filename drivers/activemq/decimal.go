package activemq

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
)

// decimalFormats are IEEE 754's, by their size in bytes.
var decimalFormats = map[int]struct{ exponentBits, bias, digits int }{
	4: {8, 101, 7}, 8: {10, 398, 16}, 16: {14, 6176, 34},
}

// decimalOf reads a decimal in the binary integer encoding. It gives a
// [json.Number], or the string that a float would for infinity and NaN.
func decimalOf(b []byte) any {
	format := decimalFormats[len(b)]
	negative := b[0]&0x80 != 0
	switch special := b[0] & 0x7c; {
	case special == 0x7c:
		return "NaN"
	case special == 0x78 && negative:
		return "-Inf"
	case special == 0x78:
		return "+Inf"
	}

	// After the sign, the bits 11 stand for a coefficient that starts with 100.
	large := b[0]&0x60 == 0x60
	width := 8*len(b) - 1 - format.exponentBits
	if large {
		width -= 2
	}
	high, coefficient := new(big.Int).SetBytes(b), new(big.Int)
	high.DivMod(high, new(big.Int).Lsh(big.NewInt(1), uint(width)), coefficient)
	if large {
		coefficient.SetBit(coefficient, width+2, 1)
	}
	exponent := int(high.Int64())&(1<<format.exponentBits-1) - format.bias

	digits := coefficient.String()
	if len(digits) > format.digits {
		digits = "0" // as the standard says
	}
	switch {
	case exponent > 0 || exponent < -format.digits:
		digits = fmt.Sprintf("%se%d", digits, exponent)
	case exponent < 0:
		digits = strings.Repeat("0", max(0, 1-exponent-len(digits))) + digits
		point := len(digits) + exponent
		digits = digits[:point] + "." + digits[point:]
	}
	if negative {
		digits = "-" + digits
	}
	return json.Number(digits)
}
