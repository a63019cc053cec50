// Package servertest runs servers for tests.
package servertest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"testing"

	"github.com/ferry/ferry/drivers/builtin/server"
)

// Quiet is a logger for faults that a test causes.
var Quiet = slog.New(slog.DiscardHandler)

// Start runs a server until the test ends. By default it has a port and a folder of its own.
func Start(t testing.TB, options server.Options) *server.Server {
	t.Helper()
	options.Address, options.Dir, options.Logger = cmp.Or(options.Address, "127.0.0.1:0"), cmp.Or(options.Dir, t.TempDir()), Quiet
	s, err := server.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := Drop(s); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Drop stops a server without waiting for its clients.
func Drop(s *server.Server) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return s.Shutdown(ctx)
}

// Client keeps no idle connection, which would count as a leak.
var Client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// StatusError is an HTTP answer other than 200.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Code, e.Body) }

// Post calls the HTTP API. A request that is a string is sent as it is.
func Post(ctx context.Context, url, token string, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if text, ok := request.(string); ok {
		body = []byte(text)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if body, err = Do(req); err != nil || response == nil {
		return err
	}
	return json.Unmarshal(body, response)
}

// Do returns the body of an answer of 200.
func Do(req *http.Request) ([]byte, error) {
	resp, err := Client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = &StatusError{resp.StatusCode, string(body)}
	}
	return body, err
}
