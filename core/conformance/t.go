package conformance

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	// teardownTimeout bounds each step that follows a case.
	teardownTimeout = 30 * time.Second
	maxFailures     = 20
	maxLog          = 16 << 10
)

// T is one running case. Fatalf, Must, NotRun and Open end it, so they belong
// on its own goroutine or on one started by [T.Go].
type T struct {
	suite     *suite
	ctx       context.Context
	cancel    context.CancelFunc
	namespace string
	log       logBuffer
	workers   sync.WaitGroup
	left      list[core.Object] // outside its namespaces

	mu       sync.Mutex
	failures []string
	notRun   string
	stopped  bool     // later failures are only echoes
	used     []string // namespaces
	cleanups []func()
}

func newT(ctx context.Context, s *suite, timeout time.Duration) *T {
	t := &T{suite: s, namespace: s.scratchNamespace()}
	t.ctx, t.cancel = context.WithTimeout(ctx, timeout)
	return t
}

// Context ends when the case does, or runs out of time.
func (t *T) Context() context.Context { return t.ctx }

// Errorf marks the case as failed. It may be called from any goroutine.
func (t *T) Errorf(format string, args ...any) {
	failure := caseLine() + fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped && len(t.failures) < maxFailures {
		t.failures = append(t.failures, failure)
	}
}

// Fatalf marks the case as failed, and ends it.
func (t *T) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	t.stop("")
}

// Must fails and ends the case unless err is nil.
func (t *T) Must(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// NotRun ends a case that lacks something of its own, such as a database.
func (t *T) NotRun(reason string) { t.stop("needs " + reason) }

func (t *T) stop(notRun string) {
	t.mu.Lock()
	t.stopped, t.notRun = true, notRun
	t.mu.Unlock()
	t.cancel()
	runtime.Goexit()
}

// Cleanup calls f after the case, the last one first. [T.Context] has ended by then.
func (t *T) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// Go runs f on a goroutine, and returns a function that waits for it. f must
// return when [T.Context] ends.
func (t *T) Go(f func()) (wait func()) {
	done := make(chan struct{})
	t.workers.Go(func() {
		defer close(done)
		defer func() {
			if v := recover(); v != nil {
				t.Errorf("panic: %v\n%s", v, debug.Stack())
			}
		}()
		f()
	})
	return func() { <-done }
}

// execute gives up on a function that ignores its context, so that one stuck
// case cannot hang the run.
func (t *T) execute(f func(*T), limit time.Duration) {
	returned := make(chan struct{})
	// This goroutine is there before f starts, which may count them.
	go func() {
		t.Go(func() {
			defer t.cancel()
			f(t)
		})
		t.workers.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(limit):
		t.mu.Lock()
		defer t.mu.Unlock()
		t.failures = append(t.failures, fmt.Sprintf("a call is still blocked after %v, although its context has ended", limit))
	}
}

func (t *T) tearDown() {
	t.mu.Lock()
	cleanups := t.cleanups
	t.mu.Unlock()
	// A T of their own keeps a stuck case from holding the cleanups up.
	rest := newT(context.Background(), t.suite, 0)
	rest.execute(func(rest *T) {
		for _, f := range slices.Backward(cleanups) {
			rest.Go(f)()
		}
	}, 2*teardownTimeout)
	var outcome Result
	rest.fill(&outcome)
	for _, failure := range outcome.Details {
		t.Errorf("cleanup: %s", failure)
	}
}

func (t *T) fill(r *Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(t.failures) > 0:
		r.Status, r.Details, r.Log = Failed, slices.Clone(t.failures), t.log.String()
	case t.notRun != "":
		r.Status, r.Details = NotRun, []string{t.notRun}
	default:
		r.Status = Passed
	}
}

// caseLine finds the caller that is neither T nor the kit.
func caseLine() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		file := filepath.Base(frame.File)
		inKit := strings.HasPrefix(file, "kit") || slices.Contains([]string{"t.go", "scratch.go", "run.go"}, file)
		if !inKit && strings.Contains(frame.Function, "/") {
			return fmt.Sprintf("%s:%d: ", file, frame.Line)
		}
		if !more {
			return ""
		}
	}
}

// logBuffer keeps the start of what a case's buses log.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.text.Len() < maxLog {
		b.text.Write(line)
	}
	return len(line), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
