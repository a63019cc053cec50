//go:build unix

package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

const servedJobs = core.Queue("jobs")

type servedProcess struct {
	*exec.Cmd
	address string
	stderr  transcript
}

func serveCommand(t *testing.T, dir, address string) *exec.Cmd {
	return ferryProcess(t, "serve", "--data", dir, "--listen", address)
}

func startServing(t *testing.T, cmd *exec.Cmd) *servedProcess {
	t.Helper()
	p := &servedProcess{Cmd: cmd}
	cmd.Stderr = &p.stderr
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatalf("the server did not start: %v\n%s", err, &p.stderr)
	}
	p.address = strings.TrimSpace(strings.TrimPrefix(line, "Serving ferry://"))
	return p
}

func (p *servedProcess) connect(t *testing.T) testBroker {
	return openBroker(t, "ferry://"+p.address, core.WithLogger(slog.New(slog.DiscardHandler)))
}

func askServer(t *testing.T, method, url, token string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(testContext(t), method, url, strings.NewReader("{}"))
	must(t, err)
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(text)
}

func TestServeLosesNothingWhenKilled(t *testing.T) {
	const count = 300
	dir, ctx := t.TempDir(), testContext(t)
	first := startServing(t, serveCommand(t, dir, "127.0.0.1:0"))
	bus := first.connect(t)
	underWay, published := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < count && err == nil; i++ {
			if i == count/3 {
				close(underWay)
			}
			err = bus.Publish(ctx, servedJobs, &core.Message{ID: strconv.Itoa(i), Key: "k"})
		}
		published <- err
	}()
	select {
	case <-underWay:
	case err := <-published:
		t.Fatal(err)
	}
	must(t, first.Process.Kill())
	_ = first.Wait()
	startServing(t, serveCommand(t, dir, first.address))
	must(t, <-published)

	sub, err := bus.Subscribe(ctx, servedJobs)
	must(t, err)
	for next := 0; next < count; {
		d, err := sub.Receive(ctx)
		must(t, err)
		d.Ack()
		// The one whose confirmation was lost may repeat.
		if d.ID == strconv.Itoa(next) {
			next++
		} else if d.ID != strconv.Itoa(next-1) {
			t.Fatalf("got message %s, want %d", d.ID, next)
		}
	}
	must(t, bus.Close(ctx))
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	dir, ctx := t.TempDir(), testContext(t)
	p := startServing(t, serveCommand(t, dir, "127.0.0.1:0"))
	bus := p.connect(t)
	bus.send(servedJobs, &core.Message{})
	sub, err := bus.Subscribe(ctx, servedJobs)
	must(t, err)
	d, err := sub.Receive(ctx)
	must(t, err)

	must(t, p.Process.Signal(syscall.SIGTERM))
	for status := http.StatusOK; status != http.StatusServiceUnavailable; time.Sleep(time.Millisecond) {
		status, _ = askServer(t, http.MethodGet, "http://"+p.address+"/healthz", "")
	}
	bus.send(core.Queue("results"), &core.Message{})
	must(t, d.Context().Err())
	d.Ack()
	if err := p.Wait(); err != nil || p.stderr.String() != "" {
		t.Fatalf("the server ended with %v:\n%s", err, &p.stderr)
	}
	stored := openBroker(t, "file:"+dir)
	stored.wantBacklog(servedJobs, 0)
	stored.wantBacklog(core.Queue("results"), 1)
}

func TestServeExitsWhenItsStoreStops(t *testing.T) {
	// A limit on the size of files makes a write to the log fail.
	cmd := serveCommand(t, t.TempDir(), "127.0.0.1:0")
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 2048 && exec "$@"`, "sh"}, cmd.Args...)
	p := startServing(t, cmd)
	bus := p.connect(t)
	ctx, cancel := context.WithCancel(testContext(t))
	publishing := make(chan struct{})
	go func() {
		defer close(publishing)
		for body := make([]byte, 300_000); ctx.Err() == nil; {
			_, _ = rand.Read(body)
			_ = bus.Publish(ctx, servedJobs, &core.Message{Body: body})
		}
	}()
	defer func() { cancel(); <-publishing }()

	p.stderr.await(t, "the store has stopped")
	if status, body := askServer(t, http.MethodGet, "http://"+p.address+"/healthz", ""); status != http.StatusServiceUnavailable || !strings.Contains(body, "store") {
		t.Errorf("health is %d %q", status, body)
	}
	if _ = p.Wait(); p.ProcessState.ExitCode() != exitFailed || !strings.Contains(p.stderr.String(), "too large") {
		t.Errorf("the server ended with %v:\n%s", p.ProcessState, &p.stderr)
	}
}

func TestServeRefusesBadSettings(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	must(t, os.WriteFile(empty, nil, 0o600))
	for want, args := range map[string][]string{
		"needs a token":     {"--listen", "0.0.0.0:0"},
		"there is no token": {"--token-file", empty},
		"needs --tls-cert":  {"--tls-client-ca", empty},
		"PEM":               {"--tls-cert", empty, "--tls-key", empty},
		"on a request":      {"--max-request", "10"},
		"retention":         {"--retention", "-1s"},
	} {
		launch(t, nil, append([]string{"serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0"}, args...)...).exits(exitUsage, want)
	}
}

func TestServeShowsConsolesToOperators(t *testing.T) {
	const operator, tenant = "the-operators-token", "the-token-of-the-shop"
	t.Setenv(serveTokensVariable, fmt.Sprintf("shop %s\n* %s", tenant, operator))
	server := launch(t, nil, "serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0")
	server.stdout.await(t, "/console/\n")
	words := strings.Fields(server.stdout.String())
	url, link := words[1], words[3]
	launch(t, nil, "pub", "queue:parcels", "hello", "--url", url+"?namespace=shop&token="+tenant).exits(exitOK)

	for _, c := range []struct {
		path, token string
		status      int
		shows       bool
	}{
		{"ns/shop/overview", operator, http.StatusOK, true},
		{"overview", operator, http.StatusOK, false},
		{"ns/shop/overview", tenant, http.StatusUnauthorized, false},
	} {
		if status, body := askServer(t, http.MethodPost, link+c.path, c.token); status != c.status || strings.Contains(body, "parcels") != c.shows {
			t.Errorf("%+v: got %d %s", c, status, body)
		}
	}
	if status, _ := askServer(t, http.MethodGet, link+"ns/shop/", ""); status != http.StatusOK {
		t.Errorf("the page has status %d", status)
	}
	server.interrupt()
	if said := server.exits(exitOK); strings.Contains(said, operator) {
		t.Errorf("a token shows in %q", said)
	}
}
