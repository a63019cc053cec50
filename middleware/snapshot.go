package middleware

import (
	"bytes"
	"sync"

	"github.com/ferry/ferry/core"
)

// snapshot is a copy of a message in reused memory, so that a first try that
// succeeds allocates nothing.
type snapshot struct {
	fields  core.Message
	headers [][2]string
	body    []byte
}

var snapshots = sync.Pool{New: func() any { return new(snapshot) }}

func takeSnapshot(m *core.Message) *snapshot {
	s := snapshots.Get().(*snapshot)
	s.fields = *m
	s.body = append(s.body, m.Body...)
	for name, value := range m.Headers {
		s.headers = append(s.headers, [2]string{name, value})
	}
	return s
}

func (s *snapshot) restore() *core.Message {
	m := s.fields
	m.Body = bytes.Clone(s.body)
	if m.Headers != nil {
		m.Headers = make(map[string]string, len(s.headers))
		for _, h := range s.headers {
			m.Headers[h[0]] = h[1]
		}
	}
	return &m
}

func (s *snapshot) release() {
	// A rare large body must not stay in the pool for as long as small ones flow.
	const maxPooledBody = 64 << 10
	if cap(s.body) > maxPooledBody {
		return
	}
	clear(s.headers)
	*s = snapshot{headers: s.headers[:0], body: s.body[:0]}
	snapshots.Put(s)
}
