// Package cli_test runs the ferry binary on ferry serve and on real brokers.
package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/all"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/internal/program"
)

var (
	brokerNames = flag.String("brokers", "kafka,rabbitmq", "the brokers to start beside ferry serve")
	verifyCases = flag.String("verify", "^dead-letters/permanent", "the cases that ferry verify runs")
)

// patience bounds a test, on a busy machine.
const patience = 8 * time.Minute

// backend is a broker as the binary reaches it.
type backend struct {
	ferry                 program.Ferry
	name, url, proxiedURL string
	proxy                 *brokers.Proxy
}

func TestCommands(t *testing.T) {
	backends := startBackends(t)
	// They mostly wait, so t.Parallel would run too few at once.
	var tests errgroup.Group
	for _, b := range backends {
		run := func(name string, test func(user)) {
			tests.Go(func() error {
				t.Run(b.name+"/"+name, func(t *testing.T) { test(b.enter(t, name)) })
				return nil
			})
		}
		run("queue", testQueue)
		run("topic", testTopic)
		run("dlq", testDeadLetters)
		run("call", testCall)
		run("operator", testOperatorTools)
	}
	_ = tests.Wait() // Nothing returns an error.

	// These cut a proxy, which on RocketMQ all clients cross.
	for i, from := range backends {
		to := backends[(i+1)%len(backends)]
		t.Run(from.name+"/bridge", func(t *testing.T) { testKilledBridge(from.enter(t, "bridge"), to.enter(t, "bridged")) })
	}
}

func startBackends(t *testing.T) []backend {
	names := strings.FieldsFunc(*brokerNames, func(c rune) bool { return c == ',' })
	backends := make([]backend, len(names)+1)
	var starting errgroup.Group
	for i, name := range names {
		starting.Go(func() error {
			b, err := brokers.Start(t.Context(), name)
			if err == nil {
				t.Cleanup(func() { must(t, b.Close()) })
				backends[i] = backend{name: name, url: b.URL, proxiedURL: b.ProxiedURL, proxy: b.Proxy}
			}
			return err
		})
	}
	// Even if the build fails, the brokers must be known to the cleanup.
	defer starting.Wait() //nolint:errcheck // It is checked below.
	ferry := program.Build(t)
	server, proxy := ferry.Serve(t), brokers.NewProxy()
	t.Cleanup(proxy.Close)
	proxied, err := proxy.Forward("127.0.0.1:0", server.Addr)
	must(t, err)
	must(t, starting.Wait())
	backends[len(names)] = backend{name: "ferry", url: "ferry://" + server.Addr, proxiedURL: "ferry://" + proxied, proxy: proxy}
	for i := range backends {
		backends[i].ferry = ferry
	}
	return backends
}

// user works in a namespace of a backend, with the binary and with a bus.
type user struct {
	*testing.T
	backend
	ctx context.Context
	bus *core.Bus
}

func (b backend) enter(t *testing.T, namespace string) user {
	options := "?"
	if strings.Contains(b.url, "?") {
		options = "&"
	}
	options += "shards=2&namespace=" + namespace
	if b.name == brokers.Kafka {
		// A killed member keeps its partitions for this long.
		options += "&session_timeout=6s"
	}
	b.url, b.proxiedURL = b.url+options, b.proxiedURL+options
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	bus, err := core.Open(ctx, b.url)
	must(t, err)
	t.Cleanup(func() { must(t, bus.Close(context.Background())) })
	return user{t, b, ctx, bus}
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := u.ferry.Command(u.ctx, args...)
	cmd.Env = append(cmd.Env, "FERRY_URL="+u.url)
	return cmd
}

// exits runs a command, wants its exit code, and returns its standard output.
func (u user) exits(code int, stdin string, args ...string) string {
	u.Helper()
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		u.Fatalf("ferry %q: %v, want exit code %d:\n%s%s", args, err, code, &stdout, &stderr)
	}
	return stdout.String()
}

func (u user) run(args ...string) string {
	u.Helper()
	return u.exits(0, "", args...)
}

func (u user) says(text string, args ...string) {
	u.Helper()
	if got := u.run(args...); !strings.Contains(got, text) {
		u.Errorf("ferry %q did not say %q:\n%s", args, text, got)
	}
}

// start runs a command in the background, and returns once its standard error has said ready.
func (u user) start(ready string, stdout io.Writer, args ...string) *exec.Cmd {
	u.Helper()
	cmd := u.command(args...)
	cmd.Stdout = stdout
	stderr, err := cmd.StderrPipe()
	must(u.T, err)
	must(u.T, cmd.Start())
	var said []byte
	for chunk := make([]byte, 4096); !bytes.Contains(said, []byte(ready)); {
		n, err := stderr.Read(chunk)
		if said = append(said, chunk[:n]...); err != nil {
			u.Fatalf("ferry %q: %v:\n%s", args, cmd.Wait(), said)
		}
	}
	go io.Copy(io.Discard, stderr) //nolint:errcheck // It ends with the command.
	return cmd
}

// awaitBacklog polls ferry ls, since a broker's figures may lag. One that it does not give passes.
func (u user) awaitBacklog(name string, want int) {
	u.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		var info struct{ Backlog *int }
		must(u.T, json.Unmarshal([]byte(u.run("ls", name, "--json")), &info))
		if info.Backlog == nil && u.name == brokers.ActiveMQ || info.Backlog != nil && *info.Backlog == want {
			return
		}
		if time.Now().After(deadline) {
			u.Fatalf("want a backlog of %d:\n%s", want, u.run("ls", name))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
