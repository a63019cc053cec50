package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/internal/jsoncheck"
)

const maxHeaderBytes = 16 << 10

var errNotJSON = errors.New("a request needs the header Content-Type: application/json")

func (s *Server) routes() http.Handler {
	s.mux = http.NewServeMux()
	s.mux.HandleFunc("GET /healthz", s.health)
	metrics := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	s.mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.admit(r); err != nil {
			reply(w, nil, err)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	s.mux.Handle("POST /v1/publish", endpoint(s, s.publish))
	s.mux.Handle("POST /v1/pull", endpoint(s, s.pulls.pull))
	s.mux.Handle("POST /v1/ack", endpoint(s, s.pulls.ack))
	s.mux.Handle("POST /v1/fail", endpoint(s, s.pulls.fail))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The last request on this connection may have left one.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		s.mux.ServeHTTP(w, r)
	})
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	limitWrite(w)
	switch err := s.storeErr(); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case s.consuming.ctx.Err() != nil:
		http.Error(w, "the server is shutting down", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

var origins = http.NewCrossOriginProtection()

func (s *Server) admit(r *http.Request) (scope, error) {
	if origins.Check(r) != nil {
		return "", fmt.Errorf("%w: the server takes no calls from other sites", errForbidden)
	}
	// Without a token, only the name tells a page that has rebound its own to this machine.
	host := (&url.URL{Host: r.Host}).Hostname()
	if ip, _ := netip.ParseAddr(host); len(s.keys) == 0 && !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return "", fmt.Errorf("%w: a server with no token answers only to localhost and loopback addresses", errForbidden)
	}
	scope, err := s.keys.admit(r.Header.Get("Authorization"))
	if err != nil {
		s.metrics.reject("token")
	}
	return scope, err
}

// caller is the sender of an HTTP request, once admitted.
type caller struct {
	scope     scope
	namespace string
	bus       *core.Bus
}

func (c caller) check(r core.Resource) error {
	name := core.NameOf(r)
	for dead := true; dead; {
		name, dead = strings.CutPrefix(name, "dead:")
	}
	return c.scope.checkAttached(strings.HasPrefix(name, "attached-"))
}

// endpoint serves a function of JSON to JSON.
func endpoint[Request any](s *Server, serve func(context.Context, caller, Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.serving.enter() {
			reply(w, nil, errDraining)
			return
		}
		defer s.serving.leave()
		body := &chargedReader{from: http.MaxBytesReader(w, r.Body, int64(s.options.MaxRequest)), server: s}
		defer body.release()
		var req Request
		var response any
		c, err := s.callerOf(r)
		if err == nil {
			err = decode(body, &req)
		}
		if err == nil {
			response, err = serve(r.Context(), c, req)
		}
		if _, unsure := errors.AsType[*core.PublishError](err); err != nil && !unsure && s.storeErr() != nil {
			err = s.storeErr()
		}
		reply(w, response, err)
	})
}

func (s *Server) callerOf(r *http.Request) (c caller, err error) {
	if c.scope, err = s.admit(r); err != nil {
		return c, err
	}
	// A page cannot send this type to another site without asking first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return c, errNotJSON
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	c.namespace = query.Get("namespace")
	given := len(query["namespace"])
	if query.Del("namespace"); err != nil || len(query) > 0 || given > 1 {
		return c, fmt.Errorf("%w: the URL may give a namespace, once, and nothing else", core.ErrInvalid)
	}
	if err := c.scope.checkNamespace(c.namespace); err != nil {
		return c, err
	}
	c.bus, err = s.Bus(r.Context(), c.namespace)
	return c, err
}

// chargedReader counts a body as in flight while it arrives, so that a client
// cannot take up room by promising one.
type chargedReader struct {
	from    io.Reader
	server  *Server
	charged int
}

func (r *chargedReader) Read(b []byte) (int, error) {
	n, err := r.from.Read(b)
	if n > 0 && !r.server.inFlight.take(n) {
		r.server.metrics.reject("busy")
		return 0, fmt.Errorf("%w: it has too much data in flight", errBusy)
	}
	r.charged += n
	return n, err
}

func (r *chargedReader) release() { r.server.inFlight.give(r.charged) }

func decode(body io.Reader, into any) error {
	data, err := io.ReadAll(body)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("%w: a request has at most %d bytes", core.ErrTooLarge, large.Limit)
	}
	if err != nil {
		return err
	}
	if err = jsoncheck.Unicode(data); err == nil {
		err = decodeStrictly(bytes.TrimPrefix(data, []byte("\ufeff")), into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("a JSON %s does not fit in %q", mismatch.Value, cmp.Or(mismatch.Field, "the request"))
	}
	if err != nil {
		return fmt.Errorf("%w request: %w", core.ErrInvalid, err)
	}
	return nil
}

func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("something follows the JSON value")
	}
	return nil
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errBadToken):
		return http.StatusUnauthorized
	case errors.Is(err, errForbidden):
		return http.StatusForbidden
	case errors.Is(err, errNotJSON):
		return http.StatusUnsupportedMediaType
	case errors.Is(err, errLeaseOver):
		return http.StatusGone
	case errors.Is(err, core.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, core.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, core.ErrNotFound):
		return http.StatusNotFound
	}
	return http.StatusServiceUnavailable
}

func limitWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout)) // It fails on a closed socket.
}

type failure struct {
	Error string `json:"error"`
	// Details says which of a request's messages or receipts the error is about.
	Details any `json:"details,omitempty"`
}

func reply(w http.ResponseWriter, response any, err error) {
	limitWrite(w)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err != nil {
		if errors.Is(err, errBadToken) {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		w.WriteHeader(statusOf(err))
		response = failure{strings.ReplaceAll(err.Error(), "ferry: ", ""), response}
	}
	_ = json.NewEncoder(w).Encode(response) // The client has gone.
}

type publishRequest struct {
	To       string             `json:"to"`
	Messages shortList[message] `json:"messages"`
}

type outcome struct {
	ID      string `json:"id"`
	Outcome string `json:"outcome"`
}

func (s *Server) publish(ctx context.Context, c caller, req publishRequest) (any, error) {
	to, err := core.ParseDestination(req.To)
	if err == nil {
		err = c.check(to)
	}
	if err != nil {
		return nil, err
	}
	if len(req.Messages) == 0 {
		return nil, fmt.Errorf("%w request: there are no messages", core.ErrInvalid)
	}
	msgs, ids := make([]*core.Message, len(req.Messages)), make([]string, len(req.Messages))
	for i, m := range req.Messages {
		if msgs[i], ids[i], err = m.parse(); err != nil {
			return nil, fmt.Errorf("%w request: message %d: %w", core.ErrInvalid, i+1, err)
		}
	}
	// A shutdown lets it finish, and publish_timeout bounds it.
	err = c.bus.Publish(context.WithoutCancel(ctx), to, msgs...)
	if failed, ok := errors.AsType[*core.PublishError](err); ok {
		var outcomes []outcome
		for i, r := range failed.Results {
			outcomes = append(outcomes, outcome{ids[i], r.Outcome.String()})
		}
		return outcomes, err
	}
	if err != nil {
		return nil, err
	}
	s.metrics.published.Add(float64(len(msgs)))
	return map[string][]string{"ids": ids}, nil
}
