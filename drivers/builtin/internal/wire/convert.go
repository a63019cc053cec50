// Package wire is what the ferry:// client and its server share.
package wire

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin/internal/codec"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
)

// FromSource returns the protocol's form of src.
func FromSource(src driver.Source) *pb.Source {
	return &pb.Source{Kind: pb.Kind(src.Kind), Name: []byte(src.Name), Attached: src.Attached, Group: []byte(src.Group)}
}

// FromOwner returns nil for the zero destination.
func FromOwner(owner driver.Destination) *pb.Source {
	if owner == (driver.Destination{}) {
		return nil
	}
	return FromSource(driver.Source{Destination: owner})
}

// ToSource is the inverse of [FromSource]. An unknown kind becomes 0.
func ToSource(src *pb.Source) driver.Source {
	to := driver.Destination{Name: string(src.GetName()), Attached: src.GetAttached()}
	if kind := src.GetKind(); kind >= pb.Kind_KIND_QUEUE && kind <= pb.Kind_KIND_REPLY {
		to.Kind = driver.Kind(kind)
	}
	return driver.Source{Destination: to, Group: string(src.GetGroup())}
}

// FromError keeps an error's text, and the marks that the engine acts on.
func FromError(err error) *pb.Failure {
	f := &pb.Failure{
		Text:    []byte(err.Error()),
		Refused: errors.Is(err, driver.ErrRefused), NotSent: errors.Is(err, driver.ErrNotSent),
		Invalid: errors.Is(err, driver.ErrInvalid), InUse: errors.Is(err, driver.ErrInUse),
	}
	if missing, ok := errors.AsType[*driver.MissingError](err); ok {
		for _, o := range missing.Objects {
			f.Missing = append(f.Missing, &pb.Object{Kind: []byte(o.Kind), Name: []byte(o.Name), Settings: []byte(o.Settings)})
		}
	}
	return f
}

// ToError is the inverse of [FromError]. It returns nil for nil.
func ToError(f *pb.Failure) error {
	if f == nil {
		return nil
	}
	e := &serverError{text: string(f.Text)}
	for mark, set := range map[error]bool{
		driver.ErrRefused: f.Refused, driver.ErrNotSent: f.NotSent, driver.ErrInvalid: f.Invalid, driver.ErrInUse: f.InUse,
	} {
		if set {
			e.marks = append(e.marks, mark)
		}
	}
	if len(f.Missing) > 0 {
		missing := new(driver.MissingError)
		for _, o := range f.Missing {
			missing.Objects = append(missing.Objects, driver.Object{Kind: string(o.Kind), Name: string(o.Name), Settings: string(o.Settings)})
		}
		e.marks = append(e.marks, missing)
	}
	return e
}

type serverError struct {
	text  string
	marks []error
}

func (e *serverError) Error() string   { return e.text }
func (e *serverError) Unwrap() []error { return e.marks }

// EncodeRecords writes a batch in memory that [Recycle] takes back.
func EncodeRecords(records []*driver.Record) []byte {
	const numbers = 48 // about what a record's varints take
	size := 0
	for _, r := range records {
		size += r.Size() - emptySize + numbers
	}
	b := codec.AppendNumbers((*buffers.Get(size))[:0], uint64(len(records)))
	for _, r := range records {
		b = codec.AppendRecord(b, r)
	}
	return b
}

// Recycle is for a batch that has been sent.
func Recycle(batch []byte) {
	if batch != nil {
		buffers.Put(&batch)
	}
}

var emptySize = new(driver.Record).Size()

// DecodeRecords reads a batch whose sizes add up to at most limit, and returns
// that sum too. The bodies share data.
func DecodeRecords(data []byte, limit int) (batch []*driver.Record, size int, err error) {
	d := codec.NewDecoder(data)
	count := d.Count(codec.LeastRecord)
	if count > limit/emptySize {
		return nil, 0, fmt.Errorf("a batch of %d records is over the limit of %d bytes", count, limit)
	}
	records := make([]driver.Record, count)
	batch = make([]*driver.Record, count)
	var spare []driver.Header
	for i := range records {
		batch[i] = &records[i]
		d.Record(batch[i], &spare, count-1-i)
		if size += batch[i].Size(); size > limit {
			return nil, 0, fmt.Errorf("a batch is over the limit of %d bytes", limit)
		}
	}
	if d.Broken || d.Left() > 0 {
		return nil, 0, errors.New("a batch of records cannot be decoded")
	}
	return batch, size, nil
}
