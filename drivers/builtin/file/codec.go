package file

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/codec"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

// The values of format 1, as docs/builtin.md describes them.

type decoder struct{ codec.Decoder }

func newDecoder(value []byte) decoder { return decoder{codec.NewDecoder(value)} }

func (d *decoder) finish(what string) error {
	if d.Broken || d.Left() > 0 {
		return fmt.Errorf("%w: a %s cannot be decoded", ErrDamaged, what)
	}
	return nil
}

func decodeRecord(value []byte) (*driver.Record, error) {
	d, r := newDecoder(bytes.Clone(value)), &driver.Record{}
	d.Record(r, new([]driver.Header), 0)
	return r, d.finish("message")
}

// appendChunk writes records that were stored together, with the first's stamp.
func appendChunk(b []byte, entries []store.Entry) []byte {
	b = codec.AppendNumbers(b, uint64(len(entries)), uint64(entries[0].Time), entries[0].Position)
	for _, e := range entries {
		b = codec.AppendRecord(b, e.Record)
	}
	return b
}

func (d *decoder) chunkHeader() (count int, stamp store.Stamp) {
	if count = d.Count(codec.LeastRecord); count == 0 {
		d.Reject()
	}
	return count, store.Stamp{Time: int64(d.Number()), Position: d.Number()}
}

func decodeChunk(value []byte) ([]driver.Record, error) {
	d := newDecoder(bytes.Clone(value))
	count, _ := d.chunkHeader()
	records := make([]driver.Record, count)
	var spare []driver.Header
	for i := range records {
		d.Record(&records[i], &spare, count-1-i)
	}
	return records, d.finish("chunk of messages")
}

func appendDestination(b []byte, d store.Destination) []byte {
	var shared uint64
	if d.Shared {
		shared = 1
	}
	b = codec.AppendText(codec.AppendText(b, d.Namespace), d.Name)
	b = codec.AppendNumbers(b, d.ID, uint64(d.Kind), shared, d.Published, uint64(d.Head.Time), d.Head.Position,
		d.Delayed, uint64(d.NextTimer.Due), d.NextTimer.Sequence, uint64(len(d.Lanes)))
	for _, l := range d.Lanes {
		b = codec.AppendNumbers(b, l.First, l.End-l.First)
	}
	return b
}

func decodeDestination(value []byte) (store.Destination, error) {
	d := newDecoder(value)
	var v store.Destination
	v.Namespace, v.Name = string(d.Bytes()), string(d.Bytes())
	v.ID, v.Kind, v.Shared, v.Published = d.Number(), driver.Kind(d.Number()), d.Number() == 1, d.Number()
	v.Head = store.Stamp{Time: int64(d.Number()), Position: d.Number()}
	v.Delayed = d.Number()
	v.NextTimer = store.Timer{Due: int64(d.Number()), Sequence: d.Number()}
	v.Lanes = make([]store.Extent, d.Count(2))
	for i := range v.Lanes {
		first := d.Number()
		v.Lanes[i] = store.Extent{First: first, End: first + d.Number()}
	}
	if len(v.Lanes) == 0 {
		d.Reject()
	}
	return v, d.finish("destination")
}

func appendGroup(b []byte, g store.Group) []byte {
	b = codec.AppendNumbers(codec.AppendText(b, g.Name), g.Destination, uint64(len(g.Cursors)))
	for _, c := range g.Cursors {
		b = codec.AppendNumbers(b, c.Next, uint64(len(c.Unacked)))
		var previous uint64
		for _, offset := range c.Unacked {
			b = binary.AppendUvarint(b, offset-previous)
			previous = offset
		}
	}
	return b
}

func decodeGroup(value []byte) (store.Group, error) {
	d := newDecoder(value)
	g := store.Group{Name: string(d.Bytes()), Destination: d.Number()}
	g.Cursors = make([]store.Cursor, d.Count(2))
	for i := range g.Cursors {
		c := &g.Cursors[i]
		c.Next = d.Number()
		var offset uint64
		for range d.Count(1) {
			offset += d.Number()
			c.Unacked = append(c.Unacked, offset)
		}
	}
	return g, d.finish("group")
}

func appendCatalogEntry(b []byte, e store.CatalogEntry) []byte {
	return append(codec.AppendNumbers(codec.AppendText(b, e.Namespace), uint64(e.Index), uint64(len(e.Data))), e.Data...)
}

func decodeCatalogEntry(value []byte) (store.CatalogEntry, error) {
	d := newDecoder(value)
	e := store.CatalogEntry{Namespace: string(d.Bytes()), Index: int(d.Number()), Data: bytes.Clone(d.Bytes())}
	return e, d.finish("catalog entry")
}
