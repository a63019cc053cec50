package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ferry/ferry/core"
)

// These are no brokers. They show what the machine allows.

func openChannel(s *session) client {
	queue := make(chan *core.Message, 1024)
	return client{
		publish: sending(s.ferryMessage, oneByOne(func(m *core.Message) error { queue <- m; return nil })),
		consume: func(handle func([]byte)) {
			go func() {
				for m := range queue {
					if m == nil {
						return
					}
					handle(m.Body)
				}
			}()
			s.onClose(func() { queue <- nil })
		},
	}
}

// openCopies does only what isolation takes. It copies a message into one
// allocation as it is published, and from there into the handler's own.
func openCopies(s *session) client {
	type record struct {
		headers [len(headers)][2]string
		body    [bodySize]byte
	}
	queue := make(chan *record, 1024)
	var delivered *core.Message // Keeping it puts it on the heap, as a handler does.
	return client{
		publish: sending(s.ferryMessage, oneByOne(func(m *core.Message) error {
			r, i := &record{body: [bodySize]byte(m.Body)}, 0
			for name, value := range m.Headers {
				r.headers[i], i = [2]string{name, value}, i+1
			}
			queue <- r
			return nil
		})),
		consume: func(handle func([]byte)) {
			go func() {
				for r := <-queue; r != nil; r = <-queue {
					delivered = &core.Message{Headers: make(map[string]string, len(r.headers)), Body: bytes.Clone(r.body[:])}
					for _, h := range r.headers {
						delivered.Headers[h[0]] = h[1]
					}
					handle(delivered.Body)
				}
			}()
			s.onClose(func() { queue <- nil })
		},
	}
}

// newRecord is a body followed by the headers.
func newRecord(seq int) []byte {
	record := newBody(seq)
	for _, h := range headers {
		record = append(append(record, h[0]...), h[1]...)
	}
	return record
}

// openLog appends what all callers have brought, and syncs once for them.
func openLog(s *session) client {
	file := closing(s, must(os.Create(filepath.Join(s.dir(), "log"))))
	var buffer []byte
	return client{
		publish: sending(newRecord, gathering(s, func(records [][]byte) error {
			buffer = buffer[:0]
			for _, record := range records {
				buffer = append(buffer, record...)
			}
			_, err := file.Write(buffer)
			return errors.Join(err, file.Sync())
		})),
		consume: func(handle func([]byte)) {
			must(file.Seek(0, io.SeekStart))
			reader, record := bufio.NewReader(file), newRecord(0)
			for range s.sent.count() {
				must(io.ReadFull(reader, record))
				handle(record[:bodySize])
			}
		},
	}
}

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

func openPebble(s *session) client {
	db := closing(s, must(pebble.Open(s.dir(), &pebble.Options{Logger: quietPebble{pebble.DefaultLogger}})))
	return client{
		publish: sending(newRecord, func(records [][]byte) error {
			batch := db.NewBatch()
			defer batch.Close()
			for _, record := range records {
				if err := batch.Set(record[:8], record, nil); err != nil {
					return err
				}
			}
			return batch.Commit(pebble.Sync)
		}),
		consume: func(handle func([]byte)) {
			records := must(db.NewIter(nil))
			s.spawn(1, func() error {
				for records.First(); records.Valid(); records.Next() {
					handle(records.Value()[:bodySize])
				}
				return records.Close()
			})
		},
	}
}
