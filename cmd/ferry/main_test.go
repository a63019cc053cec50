package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
)

// asProgram makes the test binary act as ferry.
const asProgram = "FERRY_TEST_AS_PROGRAM"

// patience bounds every wait. Nothing should come near it.
const patience = time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Unsetenv("FERRY_URL")
	os.Unsetenv("FERRY_TO_URL")
	goleak.VerifyTestMain(m)
}

// ferryProcess returns the real program, not yet started. It is killed when the test ends.
func ferryProcess(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(testContext(t), self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// transcript is an output that a test can wait on.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t *testing.T, want string) {
	t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(s.String(), want); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%q never came; the output is:\n%s", want, s)
		}
	}
}

// invocation is a command that runs in this process.
type invocation struct {
	t              *testing.T
	args           []string
	stdout, stderr transcript
	interrupt      func()
	code           chan int
}

func launch(t *testing.T, stdin io.Reader, args ...string) *invocation {
	limit := testContext(t)
	ctx, interrupt := context.WithCancel(limit)
	i := &invocation{t: t, args: args, interrupt: interrupt, code: make(chan int, 1)}
	go func() {
		code := run(ctx, args, stdin, &i.stdout, &i.stderr)
		if limit.Err() != nil {
			// A command that hung must not pass by draining at the limit.
			code = -1
		}
		i.code <- code
	}()
	return i
}

// exits waits for the end, wants the code and the texts in either output, and
// returns standard output.
func (i *invocation) exits(code int, texts ...string) string {
	i.t.Helper()
	got := <-i.code
	all := i.stdout.String() + i.stderr.String()
	if got != code {
		i.t.Fatalf("%q exited with %d, want %d:\n%.2000s", i.args, got, code, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			i.t.Errorf("%q did not say %q:\n%.2000s", i.args, text, all)
		}
	}
	if strings.ContainsAny(all, "\x00\a\x1b\r\x7f\u009b\u202e\u2066") {
		i.t.Errorf("%q wrote a control character: %.2000q", i.args, all)
	}
	return i.stdout.String()
}

// testBroker is a broker, with a bus that the test looks through.
type testBroker struct {
	*core.Bus
	t   *testing.T
	url string
}

func memURL() string { return "mem://" + core.NewID() }
func fileURL(t *testing.T) string {
	return "file:" + filepath.ToSlash(filepath.Join(t.TempDir(), "bus"))
}

func openBroker(t *testing.T, url string, opts ...core.Option) testBroker {
	t.Helper()
	bus, err := core.Open(t.Context(), url, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, bus.Close(context.Background())) })
	return testBroker{bus, t, url}
}

func onBuiltins(t *testing.T, test func(*testing.T, testBroker)) {
	t.Run("mem", func(t *testing.T) { test(t, openBroker(t, memURL())) })
	t.Run("file", func(t *testing.T) { test(t, openBroker(t, fileURL(t))) })
}

func (b testBroker) ferry(args ...string) *invocation { return b.feed("", args...) }

func (b testBroker) feed(stdin string, args ...string) *invocation {
	return launch(b.t, strings.NewReader(stdin), append(args, "--url", b.url)...)
}

func (b testBroker) send(to core.Destination, msgs ...*core.Message) {
	b.t.Helper()
	must(b.t, b.Publish(testContext(b.t), to, msgs...))
}

func (b testBroker) wantBacklog(r core.Resource, want int) {
	b.t.Helper()
	info, err := b.Inspect(testContext(b.t), r)
	must(b.t, err)
	if int(info.Backlog) != want {
		b.t.Errorf("%s has a backlog of %v, want %d", info.Name, info.Backlog, want)
	}
}

// take consumes n messages, and settles each with the outcome.
func (b testBroker) take(from core.Source, n int, outcome error) (msgs []*core.Message) {
	b.t.Helper()
	ctx := testContext(b.t)
	sub, err := b.Subscribe(ctx, from)
	must(b.t, err)
	for range n {
		d, err := sub.Receive(ctx)
		must(b.t, err)
		if msgs = append(msgs, d.Clone()); outcome == nil {
			d.Ack()
		} else {
			d.Fail(outcome)
		}
	}
	must(b.t, sub.Drain(ctx))
	return msgs
}
