// Package program builds the ferry binary for tests, and runs its server.
package program

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// Ferry is the path of the binary.
type Ferry string

// Build compiles it for a test that runs in a folder directly under integration.
// It has the race detector if the test does.
func Build(t testing.TB) Ferry {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ferry")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", "-C", "../..", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", path, "./cmd/ferry")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return Ferry(path)
}

// Command prepares a run that is killed when ctx ends, and that a data race ends with a failure.
func (f Ferry) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(f), args...)
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

// Server is a process of `ferry serve`.
type Server struct {
	// Addr is where it listens, after restarts too.
	Addr string

	ferry Ferry
	args  []string
	cmd   *exec.Cmd
}

// Serve runs a server on a port and a folder of its own, until the test ends.
func (f Ferry) Serve(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := &Server{Addr: "127.0.0.1:0", ferry: f, args: append([]string{"serve", "--data", t.TempDir()}, flags...)}
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(s.cmd.Process.Signal(os.Interrupt), s.cmd.Wait()); err != nil {
			t.Error("ferry serve:", err)
		}
	})
	return s
}

func (s *Server) start() error {
	s.cmd = s.ferry.Command(context.Background(), append(s.args, "--listen", s.Addr)...)
	s.cmd.Stderr = os.Stderr
	out, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return fmt.Errorf("ferry serve did not start: %w", errors.Join(err, s.cmd.Wait()))
	}
	serving, err := url.Parse(strings.TrimSpace(strings.TrimPrefix(line, "Serving")))
	if err == nil {
		s.Addr = serving.Host
	}
	return err
}

// Restart kills the server as kill -9 does, and starts it on the same port and data.
func (s *Server) Restart(context.Context) error {
	if err := s.cmd.Process.Kill(); err != nil {
		return err
	}
	if err := s.cmd.Wait(); s.cmd.ProcessState.Exited() {
		return fmt.Errorf("ferry serve had ended by itself: %w", err)
	}
	return s.start()
}
