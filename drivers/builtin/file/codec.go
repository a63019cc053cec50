package file

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// The values of format 1, as docs/builtin.md describes them.

const (
	flagHigh = 1 << iota
	flagUndecodable
	allFlags = flagHigh | flagUndecodable

	// leastRecord is the size of an encoded record that has nothing in it.
	leastRecord = 15
)

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// decoder reads values. After a fault it returns zeros, and finish reports it.
type decoder struct {
	rest   []byte
	broken bool
}

func (d *decoder) reject() { d.rest, d.broken = nil, true }

func (d *decoder) finish(what string) error {
	if d.broken || len(d.rest) > 0 {
		return fmt.Errorf("%w: a %s cannot be decoded", ErrDamaged, what)
	}
	return nil
}

func (d *decoder) number() uint64 {
	n, width := binary.Uvarint(d.rest)
	if width <= 0 {
		d.reject()
		return 0
	}
	d.rest = d.rest[width:]
	return n
}

func (d *decoder) signed() int64 {
	n := d.number()
	return int64(n>>1) ^ -int64(n&1)
}

func (d *decoder) signed32() int32 {
	n := d.signed()
	if n < math.MinInt32 || n > math.MaxInt32 {
		d.reject()
	}
	return int32(n)
}

// count reads how many things follow, each of at least the given size.
func (d *decoder) count(size int) int {
	n := d.number()
	if n > uint64(len(d.rest)/size) {
		d.reject()
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.count(1)
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

// cut takes the next text's length from d, and its bytes from the front of all.
func (d *decoder) cut(all *string) string {
	n := d.number()
	if n > uint64(len(*all)) {
		d.reject()
		return ""
	}
	text := (*all)[:n]
	*all = (*all)[n:]
	return text
}

// appendRecord writes all of a record's text together, so that reading it back
// takes one allocation.
func appendRecord(b []byte, r *driver.Record) []byte {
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

// record fills r, whose body then shares the decoder's bytes. It takes headers
// from spare, and refills that for the records that are still to come.
func (d *decoder) record(r *driver.Record, spare *[]driver.Header, toCome int) {
	flags := d.number()
	r.High, r.Undecodable = flags&flagHigh != 0, flags&flagUndecodable != 0
	r.Time, r.DeliverAt, r.ExpiresAt, r.Due, r.Release = d.signed(), d.signed(), d.signed(), d.signed(), d.signed()
	r.Attempts, r.Shard = d.signed32(), d.signed32()
	text := string(d.bytes())
	headers := d.count(2)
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
	if body := d.bytes(); len(body) > 0 {
		r.Body = body
	}
	if flags&^allFlags != 0 || text != "" {
		d.reject()
	}
}

func decodeRecord(value []byte) (*driver.Record, error) {
	d, r := decoder{rest: bytes.Clone(value)}, &driver.Record{}
	d.record(r, new([]driver.Header), 0)
	return r, d.finish("message")
}

// appendChunk writes records that were stored together, with the first's stamp.
func appendChunk(b []byte, entries []store.Entry) []byte {
	b = appendNumbers(b, uint64(len(entries)), uint64(entries[0].Time), entries[0].Position)
	for _, e := range entries {
		b = appendRecord(b, e.Record)
	}
	return b
}

func (d *decoder) chunkHeader() (count int, stamp store.Stamp) {
	if count = d.count(leastRecord); count == 0 {
		d.reject()
	}
	return count, store.Stamp{Time: int64(d.number()), Position: d.number()}
}

// decodeChunk appends the records of a chunk to a slice.
func decodeChunk(to []*driver.Record, value []byte) ([]*driver.Record, error) {
	d := decoder{rest: bytes.Clone(value)}
	count, _ := d.chunkHeader()
	records := make([]driver.Record, count)
	var spare []driver.Header
	for i := range records {
		d.record(&records[i], &spare, count-1-i)
		to = append(to, &records[i])
	}
	return to, d.finish("chunk of messages")
}

func appendDestination(b []byte, d store.Destination) []byte {
	var shared uint64
	if d.Shared {
		shared = 1
	}
	b = appendText(appendText(b, d.Namespace), d.Name)
	b = appendNumbers(b, d.ID, uint64(d.Kind), shared, d.Published, uint64(d.Head.Time), d.Head.Position,
		d.Delayed, uint64(d.NextTimer.Due), d.NextTimer.Sequence, uint64(len(d.Lanes)))
	for _, l := range d.Lanes {
		b = appendNumbers(b, l.First, l.End-l.First)
	}
	return b
}

func decodeDestination(value []byte) (store.Destination, error) {
	d := decoder{rest: value}
	var v store.Destination
	v.Namespace, v.Name = string(d.bytes()), string(d.bytes())
	v.ID, v.Kind, v.Shared, v.Published = d.number(), driver.Kind(d.number()), d.number() == 1, d.number()
	v.Head = store.Stamp{Time: int64(d.number()), Position: d.number()}
	v.Delayed = d.number()
	v.NextTimer = store.Timer{Due: int64(d.number()), Sequence: d.number()}
	v.Lanes = make([]store.Extent, d.count(2))
	for i := range v.Lanes {
		first := d.number()
		v.Lanes[i] = store.Extent{First: first, End: first + d.number()}
	}
	if len(v.Lanes) == 0 {
		d.reject()
	}
	return v, d.finish("destination")
}

func appendGroup(b []byte, g store.Group) []byte {
	b = appendNumbers(appendText(b, g.Name), g.Destination, uint64(len(g.Cursors)))
	for _, c := range g.Cursors {
		b = appendNumbers(b, c.Next, uint64(len(c.Unacked)))
		var previous uint64
		for _, offset := range c.Unacked {
			b = binary.AppendUvarint(b, offset-previous)
			previous = offset
		}
	}
	return b
}

func decodeGroup(value []byte) (store.Group, error) {
	d := decoder{rest: value}
	g := store.Group{Name: string(d.bytes()), Destination: d.number()}
	g.Cursors = make([]store.Cursor, d.count(2))
	for i := range g.Cursors {
		c := &g.Cursors[i]
		c.Next = d.number()
		var offset uint64
		for range d.count(1) {
			offset += d.number()
			c.Unacked = append(c.Unacked, offset)
		}
	}
	return g, d.finish("group")
}

func appendCatalogEntry(b []byte, e store.CatalogEntry) []byte {
	return append(appendNumbers(appendText(b, e.Namespace), uint64(e.Index), uint64(len(e.Data))), e.Data...)
}

func decodeCatalogEntry(value []byte) (store.CatalogEntry, error) {
	d := decoder{rest: value}
	e := store.CatalogEntry{Namespace: string(d.bytes()), Index: int(d.number()), Data: bytes.Clone(d.bytes())}
	return e, d.finish("catalog entry")
}
