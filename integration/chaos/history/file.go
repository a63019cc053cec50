package history

import (
	"encoding/binary"
	"io"
	"os"
)

// eventSize divides the size of a page, so a kill cannot leave half an event.
const eventSize = 32

// File is a history on disk, which any number of processes may append to. It
// has no buffer: what was appended survives kill -9, in the order of the calls.
type File struct {
	file *os.File
	read int64
}

// Open opens a history, and creates it if it is missing.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	return &File{file: file}, err
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// Append adds events. It is safe for concurrent use.
func (f *File) Append(events ...Event) error {
	b := make([]byte, 0, len(events)*eventSize)
	for _, e := range events {
		b = append(b, byte(e.Kind), byte(e.Source), e.Lane, 0, 0, 0)
		b = binary.LittleEndian.AppendUint16(b, e.Process)
		b = binary.LittleEndian.AppendUint16(b, e.Key)
		b = binary.LittleEndian.AppendUint16(b, e.ID.Publisher)
		b = binary.LittleEndian.AppendUint32(b, e.ID.Sequence)
		b = binary.LittleEndian.AppendUint64(b, uint64(e.At))
		b = binary.LittleEndian.AppendUint64(b, uint64(e.Ref))
	}
	_, err := f.file.Write(b)
	return err
}

// ReadNew appends to events what no earlier call has read.
func (f *File) ReadNew(events []Event) ([]Event, error) {
	b, err := io.ReadAll(io.NewSectionReader(f.file, f.read, 1<<62))
	for ; len(b) >= eventSize; b, f.read = b[eventSize:], f.read+eventSize {
		events = append(events, Event{
			Kind: Kind(b[0]), Source: Source(b[1]), Lane: b[2],
			Process: binary.LittleEndian.Uint16(b[6:]),
			Key:     binary.LittleEndian.Uint16(b[8:]),
			ID:      ID{binary.LittleEndian.Uint16(b[10:]), binary.LittleEndian.Uint32(b[12:])},
			At:      int64(binary.LittleEndian.Uint64(b[16:])),
			Ref:     int64(binary.LittleEndian.Uint64(b[24:])),
		})
	}
	return events, err
}
