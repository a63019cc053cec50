package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// launchConsole runs the command until the test ends, and returns the link that it prints.
func launchConsole(t *testing.T, args ...string) string {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	printed, stdout := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exited <- run(ctx, append([]string{"console", "--url", "mem://", "--listen", "127.0.0.1:0"}, args...), strings.NewReader(""), stdout, t.Output())
	}()
	t.Cleanup(func() {
		stop()
		if code := <-exited; code != exitOK {
			t.Errorf("exit code %d", code)
		}
	})
	link, err := bufio.NewReader(printed).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(link)
}

func consoleStatus(t *testing.T, base, host, token string) int {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, base+"api/overview", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	r.Host, r.Close = host, true
	r.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestConsoleMakesAFreshToken(t *testing.T) {
	t.Setenv(consoleTokenVariable, "")
	base, token, _ := strings.Cut(launchConsole(t), "#token=")
	_, another, _ := strings.Cut(launchConsole(t), "#token=")
	if own, other := consoleStatus(t, base, "", token), consoleStatus(t, base, "", another); own != http.StatusOK || other != http.StatusUnauthorized {
		t.Errorf("status %d with its own token, and %d with another's", own, other)
	}
}

func TestConsoleKeepsAGivenTokenToItself(t *testing.T) {
	const token = "a-token-from-a-file"
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	link := launchConsole(t, "--token-file", file, "--host", "ops.test")
	if strings.Contains(link, token) {
		t.Fatal("the link shows the token")
	}
	if named, other := consoleStatus(t, link, "ops.test", token), consoleStatus(t, link, "other.test", token); named != http.StatusOK || other != http.StatusForbidden {
		t.Errorf("status %d for the allowed name, and %d for another", named, other)
	}
}

func TestConsoleRefusesUnsafeSettings(t *testing.T) {
	for _, c := range []struct{ listen, token, says string }{
		{":0", "", "needs a token"},
		{"0.0.0.0:0", "", "needs a token"},
		{"127.0.0.1:0", "hunter2", "at least 16"},
		{"127.0.0.1:0", "hunter2 hunter2 hunter2", "no spaces"},
		{"7480", "", "--listen"},
	} {
		t.Setenv(consoleTokenVariable, c.token)
		// With no such backend, nothing listens even if a check lets this through.
		var said strings.Builder
		code := run(t.Context(), []string{"console", "--url", "absent://", "--listen", c.listen}, strings.NewReader(""), &said, &said)
		if code != exitUsage || !strings.Contains(said.String(), c.says) || strings.Contains(said.String(), "hunter2") {
			t.Errorf("%+v: exit code %d: %s", c, code, &said)
		}
	}
}
