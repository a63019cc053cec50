package pump

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine keeps input that has no line breaks from filling the memory.
const maxLine = 64 << 20

// LineError is a line of input that is not a valid message.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// readLines calls visit with each line that is not blank, until that fails or
// reading ends. A last line with no line break counts only if trustEnd says so.
func readLines(reading context.Context, in io.Reader, trustEnd func() bool, visit func(number int, text []byte) error) error {
	source := Interruptible(reading, in)
	scanner := bufio.NewScanner(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), maxLine)
	searched, cut := 0, false
	scanner.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		// Searching a long line from its start after every read would be quadratic.
		if bytes.IndexByte(data[searched:], '\n') < 0 {
			cut = atEnd && len(data) > 0 && (scanner.Err() != nil || !trustEnd())
			if searched = len(data); !atEnd || cut {
				return 0, nil, nil
			}
		}
		searched = 0
		return bufio.ScanLines(data, atEnd)
	})
	number := 1
	for ; scanner.Scan(); number++ {
		if text := scanner.Bytes(); len(bytes.TrimSpace(text)) > 0 {
			if err := visit(number, text); err != nil {
				return err
			}
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &LineError{number, fmt.Errorf("it is longer than %d MiB", maxLine>>20)}
	case err == nil && cut:
		return context.Canceled
	default:
		return err
	}
}

// Interruptible returns a reader that fails when ctx ends, even while in blocks.
func Interruptible(ctx context.Context, in io.Reader) io.Reader {
	return &interruptible{ctx: ctx, in: in, buffer: make([]byte, 64<<10)}
}

type interruptible struct {
	ctx            context.Context
	in             io.Reader
	buffer, unread []byte
	err            error
}

func (r *interruptible) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.fill()
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *interruptible) fill() ([]byte, error) {
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = r.in.Read(r.buffer)
		done <- err
	}()
	select {
	case err := <-done:
		return r.buffer[:n], err
	case <-r.ctx.Done():
		return nil, r.ctx.Err()
	}
}
