package activemq

import (
	"math"
	"time"

	"github.com/Azure/go-amqp"
)

// The constructors that more than one function knows.
const (
	typeDescribed  = 0x00
	typeSmallUlong = 0x53
	typeBinary32   = 0xb0
	typeList8      = 0xc0
	typeList32     = 0xd0
)

const (
	maxDepth = 100
	// spareValues is for arrays whose elements take no bytes, such as nulls.
	spareValues = 1 << 16
)

// valueDecoder reads every type of AMQP 1.0 (part 1, section 1.6). A char or a
// symbol becomes a string, an array a list, a map's key its text, and a described
// value the value alone. Binary values share the input's memory.
//
// After a fault there is no input left, and what it returns means nothing.
type valueDecoder struct {
	in     []byte
	budget int // of elements, so that memory is in proportion to the input
	failed bool
}

func newValueDecoder(in []byte) valueDecoder {
	return valueDecoder{in: in, budget: len(in) + spareValues}
}

func (d *valueDecoder) fail() { d.in, d.failed = nil, true }

func (d *valueDecoder) take(n uint64) []byte {
	if n > uint64(len(d.in)) {
		d.fail()
		return nil
	}
	taken := d.in[:n:n]
	d.in = d.in[n:]
	return taken
}

func (d *valueDecoder) uint(width uint64) uint64 { return bigEndian(d.take(width)) }

func bigEndian(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// sizeWidth is the width of the size, and of any count, of a type that has one.
func sizeWidth(code byte) uint64 {
	if code&0x10 == 0 {
		return 1
	}
	return 4
}

// content takes the bytes of a value. Its code's high half says how many there are.
func (d *valueDecoder) content(code byte) []byte {
	switch category := code >> 4; {
	case category < 0x4:
		d.fail()
		return nil
	case category < 0xa:
		return d.take(1 << (category - 0x4) >> 1) // 0, 1, 2, 4, 8 or 16
	}
	return d.take(d.uint(sizeWidth(code)))
}

// value reads a value with at most depth levels inside it.
func (d *valueDecoder) value(depth int) any { return d.valueOf(d.constructor(depth), depth) }

// constructor passes over any descriptors.
func (d *valueDecoder) constructor(depth int) byte {
	for !d.failed {
		if code := byte(d.uint(1)); code != typeDescribed {
			return code
		}
		if depth == 0 {
			d.fail()
		} else {
			d.value(depth - 1)
		}
	}
	return typeDescribed
}

func (d *valueDecoder) valueOf(code byte, depth int) any {
	content := d.content(code)
	if d.failed {
		return nil
	}
	switch code {
	case 0x45: // the empty list
		return []any{}
	case 0xa0, typeBinary32:
		return content
	case 0xa1, 0xb1, 0xa3, 0xb3: // strings and symbols
		return string(content)
	case 0x74, 0x84, 0x94:
		return decimalOf(content)
	case 0x98:
		return amqp.UUID(content)
	case typeList8, typeList32, 0xc1, 0xd1, 0xe0, 0xf0:
		after := d.in
		d.in = content
		value := d.compound(code, depth)
		if d.failed || len(d.in) > 0 {
			d.fail()
			return nil
		}
		d.in = after
		return value
	}
	return d.scalar(code, bigEndian(content))
}

func (d *valueDecoder) scalar(code byte, n uint64) any {
	switch code {
	case 0x40:
		return nil
	case 0x41, 0x42, 0x56:
		return code == 0x41 || n != 0
	case 0x50, 0x60, 0x43, 0x52, typeUint, 0x44, typeSmallUlong, 0x80: // ubyte, ushort, uint and ulong
		return n
	case 0x51, 0x54, 0x55: // byte, and the short forms of int and long
		return int64(int8(n))
	case 0x61:
		return int64(int16(n))
	case 0x71:
		return int64(int32(n))
	case 0x81:
		return int64(n)
	case 0x72:
		return math.Float32frombits(uint32(n))
	case 0x82:
		return math.Float64frombits(n)
	case 0x73:
		return string(rune(n))
	case 0x83:
		return time.UnixMilli(int64(n))
	}
	d.fail()
	return nil
}

// compound reads the content of a list, a map or an array.
func (d *valueDecoder) compound(code byte, depth int) any {
	count := d.uint(sizeWidth(code))
	if depth == 0 || count > uint64(d.budget) {
		d.fail()
		return nil
	}
	d.budget -= int(count)
	if code&1 == 1 {
		return d.entries(int(count), depth-1)
	}
	isArray := code >= 0xe0
	var element byte
	if isArray && (count > 0 || len(d.in) > 0) {
		element = d.constructor(depth - 1)
	}
	list := make([]any, count)
	for i := range list {
		if !isArray {
			element = d.constructor(depth - 1)
		}
		list[i] = d.valueOf(element, depth-1)
	}
	return list
}

// entries fails if two keys have the same text, since a value would be lost.
func (d *valueDecoder) entries(count, depth int) map[string]any {
	entries := make(map[string]any, min(count, len(d.in))/2)
	for i := 0; i < count && !d.failed; i += 2 {
		// Keys within keys would double their escapes at each level.
		key := text(d.value(min(depth, 1)))
		entries[key] = d.value(depth)
	}
	if 2*len(entries) != count {
		d.fail()
	}
	return entries
}
