// Package codec is the compact form of a record. File format 1 and protocol
// ferry.v1 both contain it, so it may not change.
package codec

import (
	"encoding/binary"
	"math"

	"github.com/ferry/ferry/core/driver"
)

const (
	flagHigh = 1 << iota
	flagUndecodable
	allFlags = flagHigh | flagUndecodable

	// LeastRecord is the size of an encoded record that has nothing in it.
	LeastRecord = 15
	// mostHeaders is more than fit in [driver.MaxOverhead]. It bounds what a few bytes can allocate.
	mostHeaders = 1 << 15
)

// AppendNumbers writes unsigned varints.
func AppendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// AppendText writes s after its length.
func AppendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// Decoder reads values. After a fault it is Broken, and returns zeros.
type Decoder struct {
	// Moving an index, unlike a slice, costs the garbage collector nothing.
	data   []byte
	at     int
	Broken bool
}

// NewDecoder reads from data, which it does not copy.
func NewDecoder(data []byte) Decoder { return Decoder{data: data} }

// Left counts the bytes that have not been read.
func (d *Decoder) Left() int { return len(d.data) - d.at }

// Reject notes a fault.
func (d *Decoder) Reject() { d.at, d.Broken = len(d.data), true }

// Number reads an unsigned varint.
func (d *Decoder) Number() uint64 {
	n, width := binary.Uvarint(d.data[d.at:])
	if width <= 0 {
		d.Reject()
		return 0
	}
	d.at += width
	return n
}

// Signed reads a signed varint.
func (d *Decoder) Signed() int64 {
	n := d.Number()
	return int64(n>>1) ^ -int64(n&1)
}

func (d *Decoder) signed32() int32 {
	n := d.Signed()
	if n < math.MinInt32 || n > math.MaxInt32 {
		d.Reject()
	}
	return int32(n)
}

// Count reads how many things follow, each of at least the given size.
func (d *Decoder) Count(size int) int {
	n := d.Number()
	if n > uint64(d.Left()/size) {
		d.Reject()
		return 0
	}
	return int(n)
}

// Bytes reads what [AppendText] wrote, without a copy.
func (d *Decoder) Bytes() []byte {
	n := d.Count(1)
	d.at += n
	return d.data[d.at-n : d.at : d.at]
}

// joined is a record's text, and how much of it has been cut off.
type joined struct {
	text string
	cut  int
}

// cut takes the next text's length from d, and its bytes from all.
func (d *Decoder) cut(all *joined) string {
	n, from := d.Number(), all.cut
	if n > uint64(len(all.text)-from) {
		d.Reject()
		return ""
	}
	all.cut += int(n)
	return all.text[from:all.cut]
}

// AppendRecord writes all of a record's text together, so that reading it back
// takes one allocation.
func AppendRecord(b []byte, r *driver.Record) []byte {
	var flags uint64
	if r.High {
		flags |= flagHigh
	}
	if r.Undecodable {
		flags |= flagUndecodable
	}
	b = binary.AppendUvarint(b, flags)
	for _, n := range [...]int64{r.Time, r.DeliverAt, r.ExpiresAt, r.Due, r.Release, int64(r.Attempts), int64(r.Shard)} {
		b = binary.AppendVarint(b, n)
	}

	var room [16]string
	texts := append(room[:0], r.ID, r.Key, r.Subject, r.CorrelationID, r.ReplyTo)
	for _, h := range r.Headers {
		texts = append(texts, h.Name, h.Value)
	}
	total := 0
	for _, text := range texts {
		total += len(text)
	}
	b = binary.AppendUvarint(b, uint64(total))
	for _, text := range texts {
		b = append(b, text...)
	}
	b = binary.AppendUvarint(b, uint64(len(r.Headers)))
	for _, text := range texts {
		b = binary.AppendUvarint(b, uint64(len(text)))
	}
	return append(binary.AppendUvarint(b, uint64(len(r.Body))), r.Body...)
}

// Record fills r, whose body then shares the decoder's bytes. It takes headers
// from spare, and refills that for the records that are still to come.
func (d *Decoder) Record(r *driver.Record, spare *[]driver.Header, toCome int) {
	flags := d.Number()
	r.High, r.Undecodable = flags&flagHigh != 0, flags&flagUndecodable != 0
	r.Time, r.DeliverAt, r.ExpiresAt, r.Due, r.Release = d.Signed(), d.Signed(), d.Signed(), d.Signed(), d.Signed()
	r.Attempts, r.Shard = d.signed32(), d.signed32()
	text := joined{text: string(d.Bytes())}
	headers := d.Count(2)
	if headers > mostHeaders {
		d.Reject()
		return
	}
	r.ID, r.Key, r.Subject, r.CorrelationID, r.ReplyTo = d.cut(&text), d.cut(&text), d.cut(&text), d.cut(&text), d.cut(&text)
	if headers > 0 {
		if len(*spare) < headers {
			*spare = make([]driver.Header, max(headers, min(headers*(1+toCome), 512)))
		}
		r.Headers, *spare = (*spare)[:headers:headers], (*spare)[headers:]
		for i := range r.Headers {
			r.Headers[i] = driver.Header{Name: d.cut(&text), Value: d.cut(&text)}
		}
	}
	if body := d.Bytes(); len(body) > 0 {
		r.Body = body
	}
	if flags&^allFlags != 0 || text.cut < len(text.text) {
		d.Reject()
	}
}
