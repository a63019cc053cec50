package main

import (
	"context"
	"crypto/rand"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// patience is how long anything may go without progress before it fails.
const patience = time.Minute

// An opener connects one library to the session's destination, which it creates if need be.
type opener func(*session) client

// A client is what a library can do. It leaves out what no case asks of it.
type client struct {
	// publish returns once the broker has confirmed the messages.
	publish sender
	// consume starts handling and acking messages, until the session closes.
	consume func(handle func(body []byte))
	// call is a request that a server in the same session echoes.
	call sender
}

// A session is the life of one connection and its destination.
type session struct {
	shape
	ctx       context.Context
	url, name string
	// filling sessions leave their destination, with its backlog, to the next one.
	filling bool
	// identified has a raw client send an ID and a time with each message.
	identified bool

	fail     context.CancelCauseFunc
	cleanups []func()
	sent     sequence
	arrived  *tally
}

func newName() string { return "bench_" + strings.ToLower(rand.Text()[:12]) }

func newSession(ctx context.Context, url string, shape shape, name string) *session {
	s := &session{shape: shape, url: url, name: name, arrived: newTally()}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	return s
}

func (s *session) onClose(f func()) { s.cleanups = append(s.cleanups, f) }

// closing has c closed with the session.
func closing[C io.Closer](s *session, c C) C {
	s.onClose(func() { _ = c.Close() })
	return c
}

// shutDown has stop called with the session's close. Its error is of no interest by then.
func (s *session) shutDown(stop func(context.Context) error) {
	s.onClose(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = stop(ctx)
	})
}

// removing is shutDown for what deletes the destination.
func (s *session) removing(remove func(context.Context) error) {
	if !s.filling {
		s.shutDown(remove)
	}
}

func (s *session) close() {
	s.fail(nil)
	for _, f := range slices.Backward(s.cleanups) {
		f()
	}
	s.cleanups = nil
}

// spawn runs n copies of work, which must return once s.ctx ends. An error fails the session.
func (s *session) spawn(n int, work func() error) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() { s.failIf(work()) })
	}
	s.onClose(wg.Wait)
}

func (s *session) failIf(err error) {
	if err != nil {
		s.fail(err)
	}
}

// dir returns the folder for the session's data.
func (s *session) dir() string {
	dir := filepath.Join(os.TempDir(), "ferry-"+s.name)
	check(os.MkdirAll(dir, 0o700))
	s.removing(func(context.Context) error { return os.RemoveAll(dir) })
	return dir
}

func (s *session) hosts() []string { return strings.Split(must(url.Parse(s.url)).Host, ",") }

// workers is how many handlers a peer should run at once, given its best number for an empty one.
func (s *session) workers(forEmpty int) int {
	if s.slow {
		return slowConcurrency
	}
	return forEmpty
}

// abort carries an error from check to try, so that the set-up of a contender
// reads as a list of its settings. Other goroutines use session.failIf.
type abort struct{ error }

func check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func try(f func()) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case abort:
			err = v.error
		default:
			panic(v)
		}
	}()
	f()
	return nil
}

// eventually waits for a broker to catch up with what was just created.
func eventually(s *session, attempt func() error) {
	deadline := time.Now().Add(patience)
	for err := attempt(); err != nil; err = attempt() {
		if s.ctx.Err() != nil || time.Now().After(deadline) {
			check(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
